#pragma once

#include "../engine/network.h"

/* Shifts empty automatic scalers so that these parameters fit in float32. `space` is as large. */
void cmlp_centre_on_parameters(cmlp_network *net, const double *flat, double *space);

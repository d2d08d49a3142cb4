/* Making a network: from its settings to its memory and its initial weights. */
#pragma once

#include "../targets/targets.h"
#include "described.h"

/* shapes.c: plans the layers one after the other. `layers` may be NULL, and so may `shapes`. */
cmlp_status cmlp_plan_layers(const cmlp_config *config, const cmlp_engine *engine,
                             network_layer *layers, cmlp_layer_shape *shapes);

/* settings.c. A shell has its settings and sizes, but no storage yet. Loss parameters that are NULL
 * are left to be filled in. The network is to be destroyed even if this fails. */
cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network);
const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name);

/* The same, if it has this function. */
#define FIND_EXTENSION(host, name, function)                                                \
    (cmlp_find_extension(host, name) && PROVIDES(cmlp_find_extension(host, name), function) \
         ? cmlp_find_extension(host, name)                                                  \
         : NULL)

/* initial.c */
cmlp_status cmlp_initialise(cmlp_network *net, const cmlp_layer *given);

/* storage.c: the parameters, the optimizer's state and the scalers, all zeroed. Until it is
 * arranged, a network that is `all_by_input` has every matrix laid out as version 1 had. */
cmlp_status cmlp_allocate_storage(cmlp_network *net, bool all_by_input);
cmlp_status cmlp_arrange_storage(cmlp_network *net);
/* Recomputes all that follows from the rate, the decay and the scalers' statistics. */
void cmlp_derive_state(cmlp_network *net);
/* Plain SGD becomes adaptive, and goes on with steps as small as its age would have made them. */
cmlp_status cmlp_make_adaptive(cmlp_network *net);
/* Moves `replacement` into `network`, and destroys what was there. */
void cmlp_replace(cmlp_network *network, cmlp_network *replacement);

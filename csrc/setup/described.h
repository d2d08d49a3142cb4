/* Where to find each setting's description. The Python package reads these too. */
#pragma once

#include "../base/setting.h"

extern const setting cmlp_network_settings[], cmlp_layer_settings[];
/* Those of a built-in optimizer, or else NULL. */
const setting *cmlp_optimizer_settings(const char *name);
/* The setting of this name, among the network's and all the optimizers'; or NULL. */
const setting *cmlp_find_setting(const char *name);
cmlp_status cmlp_check_settings(const setting *list, const void *owner);

/* An extension may have the name of any built-in but these, and then hides it. So a new built-in
 * breaks no program and no saved model. */
bool cmlp_is_reserved(const char *name);

/* What the files that read and write models share. docs/format.md gives the format byte by byte. */
#pragma once

#include "../setup/setup.h"

#define HEADER_BYTES 24
#define CHECKSUM_BYTES 4
#define LARGEST_RATE_IN_USE 1e12 /* a rate times its multiplier */

/* sections.c. These three write to their `owner` whenever they read. */
void cmlp_move_setting(stream *s, const setting *each, void *owner);
void cmlp_move_settings(stream *s, cmlp_config *config, size_t *slots);
void cmlp_move_layers(stream *s, cmlp_layer *layers, size_t count);
/* Each moves one section's content. The first returns the settings as they were saved or read,
 * which are the `tuning` of the others. */
cmlp_config cmlp_move_tuning(stream *s, cmlp_network *net);
void cmlp_move_weights(stream *s, cmlp_network *net, const cmlp_config *tuning);
void cmlp_move_scalers(stream *s, cmlp_network *net);
void cmlp_move_state(stream *s, cmlp_network *net, const cmlp_config *tuning);
void cmlp_move_replay(stream *s, cmlp_network *net);

/* Parts of those, which version 1 has too. The first returns the rate that lines lag by. */
double cmlp_move_progress(stream *s, cmlp_network *net);
bounds cmlp_weight_bounds(const cmlp_config *tuning);
bounds cmlp_statistic_bounds(const cmlp_network *net, size_t statistic);

/* format.c: a network without storage, from settings that were read. */
cmlp_status cmlp_load_shell(const cmlp_config *config, size_t slots, cmlp_network **net,
                            char *missing);

/* old_versions.c. The first's `s` stands after the header. */
cmlp_status cmlp_load_version_1(stream *s, const cmlp_host *host, cmlp_network **net,
                                char *missing);
void cmlp_read_settings_2(stream *s, cmlp_config *config, size_t *slots);
void cmlp_read_layer_state_2(stream *s, cmlp_network *net, size_t layer, bool may_lag);

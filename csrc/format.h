/* What the files that read and write models share. docs/format.md gives the format byte by byte. */
#pragma once

#include "network.h"
#include "stream.h"

#define HEADER_BYTES 24
#define CHECKSUM_BYTES 4
#define LARGEST_RATE_IN_USE 1e12 /* a rate times its multiplier */

/* sections.c: each moves one section's content. */
void cmlp_move_settings(stream *s, cmlp_config *config, size_t *slots);
void cmlp_move_layers(stream *s, cmlp_layer *layers, size_t count);
/* The settings that can change. Returns them as they were saved or read. */
cmlp_config cmlp_move_tuning(stream *s, cmlp_config *config);
/* `tuning` is what that returned. */
void cmlp_move_weights(stream *s, cmlp_network *net, const cmlp_config *tuning);
void cmlp_move_scalers(stream *s, cmlp_network *net);
void cmlp_move_state(stream *s, cmlp_network *net, const cmlp_config *tuning);

/* Parts of those, which version 1 has too. */
void cmlp_move_slot(stream *s, const cmlp_network *net, matrix *m, size_t slot,
                    const cmlp_config *tuning);
void cmlp_move_backlog(stream *s, const cmlp_network *net, matrix *m, uint32_t count);
bool cmlp_may_lag(const cmlp_network *net, const matrix *m, double rate, double decay);
bounds cmlp_statistic_bounds(const cmlp_network *net, size_t statistic);

/* replay.c: the section of a network that replays. */
void cmlp_move_replay(stream *s, cmlp_network *net);

/* format.c: a network without storage, from settings that were read. */
cmlp_status cmlp_load_shell(const cmlp_config *config, size_t slots, cmlp_network **net,
                            char *missing);

/* format_v1.c: `s` stands after the header. */
cmlp_status cmlp_load_version_1(stream *s, const cmlp_host *host, cmlp_network **net,
                                char *missing);

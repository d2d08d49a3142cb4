/* Threads that live for one long call, so that fork is safe between calls.
 *
 * Each job has one share for each worker. A helper always gets the same share, so that what it
 * works on stays in its cache. If the machine is busy and it has not begun, the caller does that
 * share. Helpers that cost more time than they save are sent away for a while. */
#pragma once

#include <stddef.h>

#include "../cmlp.h"

typedef struct cmlp_team cmlp_team;
typedef void team_job(void *context, size_t share);

/* How many workers may run, given a network's `threads` setting. */
size_t cmlp_available_workers(size_t threads);

/* Starts workers - 1 helpers. NULL is a team too, of the caller alone. */
cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers);
/* Runs shares 0 to workers - 1, and returns when all are done. */
void cmlp_run_job(cmlp_team *team, size_t workers, team_job *job, void *context);
void cmlp_stop_team(const cmlp_host *host, cmlp_team *team);

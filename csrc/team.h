/* Threads that live for one long call, so that fork is safe between calls.
 *
 * Tasks are claimed, not dealt out: if the machine is busy and a helper does not get to run, the
 * caller does the work itself. */
#pragma once

#include <stddef.h>

#include "cmlp.h"

typedef struct cmlp_team cmlp_team;
typedef void team_task(void *context, size_t task, size_t worker);

/* How many workers may run, given a network's `threads` setting. */
size_t cmlp_available_workers(size_t threads);

/* Starts workers - 1 helpers. NULL is a team too, of the caller alone. */
cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers);
/* Runs tasks 0 to count - 1, and returns when all are done. The caller is worker 0. */
void cmlp_run_tasks(cmlp_team *team, team_task *task, void *context, size_t count);
void cmlp_stop_team(const cmlp_host *host, cmlp_team *team);

#define _GNU_SOURCE /* for sched_getaffinity */
#include "team.h"

#include "../base/paths.h"
#include "float_mode.h"
#include "memory.h"

static void run_alone(size_t workers, team_job *job, void *context) {
    for (size_t share = 0; share < workers; share++) job(context, share);
}

size_t cmlp_default_threads(void) { return cmlp_available_workers(0); }

#ifdef CMLP_NO_THREADS

size_t cmlp_available_workers(size_t threads) { return (void)threads, 1; }
cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers) {
    return (void)host, (void)workers, NULL;
}
void cmlp_stop_team(const cmlp_host *host, cmlp_team *team) { (void)host, (void)team; }

void cmlp_run_job(cmlp_team *team, size_t workers, team_job *job, void *context) {
    (void)team;
    run_alone(workers, job, context);
}

#else

#include <stdatomic.h>
#include <stdlib.h>

#include "cpu_quota.h"
#include "threads_os.h"

#define SPINS_BEFORE_YIELDING 4096

enum { DONE, OPEN, CLAIMED, DISMISSED };

/* The job is written only while DONE, and read only once CLAIMED. */
typedef struct {
    char gap[64]; /* so that no two helpers wait on one cache line */
    atomic_int state;
    team_job *job;
    void *context;
    size_t share;
    bool started;
    os_thread thread;
} helper;

struct cmlp_team {
    size_t helper_count;
    helper helpers[];
};

static size_t at_most(size_t limit, size_t count) { return count < limit ? count : limit; }

size_t cmlp_available_workers(size_t threads) {
    if (!threads) {
        const char *text = getenv("OMP_NUM_THREADS");
        long number = text ? strtol(text, NULL, 10) : 0;
        threads = number > 0 ? (size_t)number : SIZE_MAX;
    }
    return threads == 1 ? 1 : at_most(cpu_quota(), at_most(usable_cpus(), threads));
}

static void wait_a_little(unsigned *spins) {
    if (++*spins > SPINS_BEFORE_YIELDING) yield_thread();
}

static bool run_if_open(helper *slot) {
    int open = OPEN;
    if (atomic_load(&slot->state) != OPEN ||
        !atomic_compare_exchange_strong(&slot->state, &open, CLAIMED))
        return false;
    slot->job(slot->context, slot->share);
    atomic_store_explicit(&slot->state, DONE, memory_order_release);
    return true;
}

static os_result OS_CALL help(void *argument) {
    helper *self = argument;
    NOTE_PATH(threads);
    start_flushing();
    for (unsigned spins = 0; atomic_load(&self->state) != DISMISSED;) {
        if (run_if_open(self))
            spins = 0;
        else
            wait_a_little(&spins);
    }
    return 0;
}

/* If memory or a thread cannot be had, its shares fall to the caller, with the same results. */
cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers) {
    if (workers < 2) return NULL;
    cmlp_team *team = cmlp_allocate(host, sizeof *team + (workers - 1) * sizeof(helper));
    for (size_t share = 1; team && share < workers; share++) {
        helper *next = &team->helpers[team->helper_count++];
        next->share = share;
        next->started = start_thread(&next->thread, help, next);
    }
    return team;
}

void cmlp_run_job(cmlp_team *team, size_t workers, team_job *job, void *context) {
    if (!team) {
        run_alone(workers, job, context);
        return;
    }
    helper *first = team->helpers, *end = first + team->helper_count;
    for (helper *slot = first; slot < end; slot++) {
        slot->job = job, slot->context = context;
        atomic_store_explicit(&slot->state, OPEN, memory_order_release);
    }
    job(context, 0);
    for (helper *slot = first; slot < end; slot++) run_if_open(slot);
    for (helper *slot = first; slot < end; slot++)
        for (unsigned spins = 0; atomic_load(&slot->state) != DONE;) wait_a_little(&spins);
}

void cmlp_stop_team(const cmlp_host *host, cmlp_team *team) {
    if (!team) return;
    for (size_t i = 0; i < team->helper_count; i++)
        atomic_store(&team->helpers[i].state, DISMISSED);
    for (size_t i = 0; i < team->helper_count; i++)
        if (team->helpers[i].started) join_thread(team->helpers[i].thread);
    cmlp_release(host, team);
}

#endif

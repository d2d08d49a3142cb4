#define _GNU_SOURCE /* for sched_getaffinity */
#include "team.h"

#include "float_mode.h"
#include "network.h"

static void run_alone(team_task *task, void *context, size_t count) {
    for (size_t i = 0; i < count; i++) task(context, i, 0);
}

size_t cmlp_default_threads(void) { return cmlp_available_workers(0); }

#ifdef CMLP_NO_THREADS

size_t cmlp_available_workers(size_t threads) { return (void)threads, 1; }
cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers) {
    return (void)host, (void)workers, NULL;
}
void cmlp_stop_team(const cmlp_host *host, cmlp_team *team) { (void)host, (void)team; }

void cmlp_run_tasks(cmlp_team *team, team_task *task, void *context, size_t count) {
    (void)team;
    run_alone(task, context, count);
}

#else

#include <stdatomic.h>
#include <stdlib.h>

#include "threads_os.h"

#define SPINS_BEFORE_YIELDING 4096

typedef struct {
    cmlp_team *team;
    size_t worker;
    os_thread thread;
} helper;

struct cmlp_team {
    /* The job is written only while no task is outstanding, and read only after claiming one. */
    team_task *task;
    void *context;
    size_t count;
    atomic_size_t unclaimed, unfinished;
    atomic_bool stopping;
    size_t helper_count;
    helper helpers[];
};

size_t cmlp_available_workers(size_t threads) {
    if (!threads) {
        const char *text = getenv("OMP_NUM_THREADS");
        long number = text ? strtol(text, NULL, 10) : 0;
        threads = number > 0 ? (size_t)number : SIZE_MAX;
    }
    size_t cpus = usable_cpus();
    return threads < cpus ? threads : cpus;
}

static void wait_a_little(unsigned *spins) {
    if (++*spins > SPINS_BEFORE_YIELDING) yield_thread();
}

static bool run_one_task(cmlp_team *team, size_t worker) {
    size_t left = atomic_load(&team->unclaimed);
    while (left && !atomic_compare_exchange_weak(&team->unclaimed, &left, left - 1)) continue;
    if (!left) return false;
    team->task(team->context, team->count - left, worker);
    atomic_fetch_sub(&team->unfinished, 1);
    return true;
}

static os_result OS_CALL help(void *argument) {
    helper *self = argument;
    start_flushing();
    for (unsigned spins = 0; !atomic_load(&self->team->stopping);) {
        if (run_one_task(self->team, self->worker))
            spins = 0;
        else
            wait_a_little(&spins);
    }
    return 0;
}

cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers) {
    if (workers < 2) return NULL;
    cmlp_team *team = cmlp_allocate(host, sizeof *team + (workers - 1) * sizeof(helper));
    /* Results do not depend on the number of workers, so go on with those that can be had. */
    for (size_t worker = 1; team && worker < workers; worker++) {
        helper *next = &team->helpers[team->helper_count];
        *next = (helper){.team = team, .worker = worker};
        if (start_thread(&next->thread, help, next)) team->helper_count++;
    }
    return team;
}

void cmlp_run_tasks(cmlp_team *team, team_task *task, void *context, size_t count) {
    if (!team || count < 2) {
        run_alone(task, context, count);
        return;
    }
    team->task = task;
    team->context = context;
    team->count = count;
    atomic_store(&team->unfinished, count);
    atomic_store(&team->unclaimed, count);
    while (run_one_task(team, 0)) continue;
    for (unsigned spins = 0; atomic_load(&team->unfinished);) wait_a_little(&spins);
}

void cmlp_stop_team(const cmlp_host *host, cmlp_team *team) {
    if (!team) return;
    atomic_store(&team->stopping, true);
    for (size_t i = 0; i < team->helper_count; i++) join_thread(team->helpers[i].thread);
    cmlp_release(host, team);
}

#endif

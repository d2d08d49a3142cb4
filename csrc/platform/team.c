#define _GNU_SOURCE /* for sched_getaffinity */
#include "team.h"

#include "../base/basics.h"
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

/* The caller keeps an account, in seconds, of what its helpers save and what it waits for them.
 * When they have cost more than they saved, the machine is busy, and no team works for a while. */
#define WORTH_OF_HELP                                                          \
    0.5 /* of its time: shared work is slower, and a wait for a CPU is no help \
         */
#define MOST_CREDIT 0.01
#define MOST_DEBT 0.001
#define LONGEST_REST 2
#ifdef CMLP_ALWAYS_SHARE
#define REST_PER_DEBT 0
#else
#define REST_PER_DEBT 50
#endif

static atomic_uint end_of_rest; /* in milliseconds, which wrap around */

enum { DONE, OPEN, CLAIMED, DISMISSED };

/* The job is written only while DONE, and read only once CLAIMED. */
typedef struct {
    char gap[64]; /* so that no two helpers wait on one cache line */
    atomic_int state;
    team_job *job;
    void *context;
    size_t share;
    double seconds; /* that the helper spent on the job; 0 if the caller did it */
    bool started;
    os_thread thread;
} helper;

struct cmlp_team {
    bool is_working;
    double balance;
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

static bool run_if_open(helper *slot, bool is_helper) {
    int open = OPEN;
    if (atomic_load(&slot->state) != OPEN ||
        !atomic_compare_exchange_strong(&slot->state, &open, CLAIMED))
        return false;
    const double start = steady_seconds();
    slot->job(slot->context, slot->share);
    slot->seconds = is_helper ? steady_seconds() - start : 0;
    atomic_store_explicit(&slot->state, DONE, memory_order_release);
    return true;
}

static os_result OS_CALL help(void *argument) {
    helper *self = argument;
    NOTE_PATH(threads);
    start_flushing();
    for (unsigned spins = 0; atomic_load(&self->state) != DISMISSED;) {
        if (run_if_open(self, true))
            spins = 0;
        else
            wait_a_little(&spins);
    }
    return 0;
}

static unsigned milliseconds(double seconds) { return (unsigned)(uint64_t)(seconds * 1000); }

static bool is_resting(void) {
    return atomic_load(&end_of_rest) - milliseconds(steady_seconds()) - 1 <
           milliseconds(LONGEST_REST);
}

/* If a thread cannot be had, its shares fall to the caller, with the same results. */
static void start_helpers(cmlp_team *team) {
    team->is_working = true, team->balance = 0;
    for (helper *slot = team->helpers; slot < team->helpers + team->helper_count; slot++) {
        atomic_store(&slot->state, DONE);
        slot->started = start_thread(&slot->thread, help, slot);
    }
}

static void dismiss_helpers(cmlp_team *team) {
    helper *first = team->helpers, *end = first + team->helper_count;
    const double start = steady_seconds();
    team->is_working = false;
    for (helper *slot = first; slot < end; slot++) atomic_store(&slot->state, DISMISSED);
    for (helper *slot = first; slot < end; slot++)
        if (slot->started) join_thread(slot->thread);
    const double now = steady_seconds(), debt = now - start - team->balance;
    if (debt > 0)
        atomic_store(&end_of_rest, milliseconds(now + lesser(REST_PER_DEBT * debt, LONGEST_REST)));
}

cmlp_team *cmlp_start_team(const cmlp_host *host, size_t workers) {
    if (workers < 2) return NULL;
    cmlp_team *team = cmlp_allocate(host, sizeof *team + (workers - 1) * sizeof(helper));
    for (size_t share = 1; team && share < workers; share++)
        team->helpers[team->helper_count++].share = share;
    return team;
}

static void run_together(cmlp_team *team, team_job *job, void *context) {
    helper *first = team->helpers, *end = first + team->helper_count;
    for (helper *slot = first; slot < end; slot++) {
        slot->job = job, slot->context = context;
        atomic_store_explicit(&slot->state, OPEN, memory_order_release);
    }
    const double start = steady_seconds();
    job(context, 0);
    const double own = steady_seconds() - start;
    for (helper *slot = first; slot < end; slot++) run_if_open(slot, false);
    const double finished = steady_seconds();
    for (helper *slot = first; slot < end; slot++) {
        for (unsigned spins = 0; atomic_load(&slot->state) != DONE;) wait_a_little(&spins);
        team->balance += WORTH_OF_HELP * lesser(own, slot->seconds);
    }
    team->balance = lesser(team->balance, MOST_CREDIT) - (steady_seconds() - finished);
}

void cmlp_run_job(cmlp_team *team, size_t workers, team_job *job, void *context) {
    if (team && !team->is_working && !is_resting()) start_helpers(team);
    if (!team || !team->is_working) {
        run_alone(workers, job, context);
        return;
    }
    run_together(team, job, context);
    if (team->balance < -MOST_DEBT) dismiss_helpers(team);
}

void cmlp_stop_team(const cmlp_host *host, cmlp_team *team) {
    if (team && team->is_working) dismiss_helpers(team);
    if (team) cmlp_release(host, team);
}

#endif

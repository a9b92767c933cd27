#include "cpu/runtime/pool.h"

#include "cpu/runtime/float_mode.h"
#include "src/core/problem.h"

enum {
    ONE_SEAT = 1 << 16, /* the busy count is below this bit, and the seats from it up */
    /* Long enough to bridge back-to-back calls, and about the cost of sleeping and waking. */
    SPIN_NANOSECONDS = 50000,
    /* Each claim takes this fraction of what is left of a lot, so claims are few, yet the workers
     * finish together. */
    CLAIMS_PER_LOT = 4,
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool has_news(ptl_cpu_pool *pool)
{
    return atomic_load(&pool->seats_and_busy) >= ONE_SEAT || atomic_load(&pool->closing);
}

static bool is_idle(ptl_cpu_pool *pool)
{
    return atomic_load(&pool->seats_and_busy) == 0;
}

static void wait_until(ptl_cpu_pool *pool, bool (*is_ready)(ptl_cpu_pool *), ptl_condition *change)
{
    const int64_t deadline = ptl_nanoseconds() + SPIN_NANOSECONDS;
    do {
        if (is_ready(pool))
            return;
        relax();
    } while (ptl_nanoseconds() < deadline);

    ptl_mutex_lock(&pool->mutex);
    while (!is_ready(pool))
        ptl_condition_wait(change, &pool->mutex);
    ptl_mutex_unlock(&pool->mutex);
}

static void wake_threads(ptl_cpu_pool *pool, int threads)
{
    /* Passing through the mutex orders the change against a thread that is about to sleep. */
    ptl_mutex_lock(&pool->mutex);
    ptl_mutex_unlock(&pool->mutex);
    if (threads >= pool->started) {
        ptl_condition_broadcast(&pool->job_offered);
        return;
    }
    for (int i = 0; i < threads; i++)
        ptl_condition_signal(&pool->job_offered);
}

static void run_lot(const ptl_cpu_job *job, ptl_cpu_lot *lot, int worker)
{
    int64_t first = atomic_load(&lot->next);
    while (first < lot->end) {
        const int64_t end = first + ptl_max(1, (lot->end - first) / CLAIMS_PER_LOT);
        if (atomic_compare_exchange_weak(&lot->next, &first, end)) {
            job->run(job->context, worker, first, end);
            first = atomic_load(&lot->next);
        }
    }
}

static void run_tasks(ptl_cpu_pool *pool, int worker)
{
    const ptl_cpu_job *job = &pool->job;
    for (int i = 0; i < job->workers; i++)
        run_lot(job, &pool->lots[(worker + i) % job->workers], worker);
}

static bool take_seat(ptl_cpu_pool *pool)
{
    unsigned state = atomic_load(&pool->seats_and_busy);
    while (state >= ONE_SEAT) {
        if (atomic_compare_exchange_weak(&pool->seats_and_busy, &state, state - ONE_SEAT + 1))
            return true;
    }
    return false;
}

/* A thread keeps its number from job to job if it can, as that worker's lot and share of the work
 * space are still in its cache. There is a number for each seat, so the search ends. */
static int take_worker_number(ptl_cpu_pool *pool, int previous)
{
    const int last = pool->job.workers - 1;
    int worker = previous <= last ? previous : 1;
    while (atomic_exchange(&pool->lots[worker].is_taken, true))
        worker = worker % last + 1;
    return worker;
}

/* Threads start within a job, and so inherit the default floating-point mode. */
static void *serve(void *argument)
{
    ptl_cpu_pool *pool = argument;
    int worker = 1;
    while (!atomic_load(&pool->closing)) {
        if (!take_seat(pool)) {
            wait_until(pool, has_news, &pool->job_offered);
            continue;
        }
        worker = take_worker_number(pool, worker);
        run_tasks(pool, worker);
        if (atomic_fetch_sub(&pool->seats_and_busy, 1) == 1) {
            ptl_mutex_lock(&pool->mutex);
            ptl_condition_signal(&pool->job_finished);
            ptl_mutex_unlock(&pool->mutex);
        }
    }
    return NULL;
}

static void start_threads(ptl_cpu_pool *pool, int wanted)
{
    while (pool->started < wanted &&
           ptl_thread_start(&pool->threads[pool->started], pool->started + 1, serve, pool))
        pool->started++;
}

static void deal_tasks(ptl_cpu_pool *pool)
{
    const ptl_cpu_job *job = &pool->job;
    int64_t dealt = 0;
    for (int worker = 0; worker < job->workers; worker++) {
        ptl_cpu_lot *lot = &pool->lots[worker];
        atomic_store_explicit(&lot->is_taken, false, memory_order_relaxed);
        atomic_store_explicit(&lot->next, dealt, memory_order_relaxed);
        dealt += job->tasks / job->workers + (worker < job->tasks % job->workers);
        lot->end = dealt;
    }
}

static void run_on_own_threads(ptl_cpu_pool *pool)
{
    const int wanted = pool->job.workers - 1;
    if (pool->started < wanted)
        start_threads(pool, wanted);
    const int seats = (int)ptl_min(wanted, pool->started);
    atomic_store(&pool->seats_and_busy, (unsigned)seats * ONE_SEAT);
    wake_threads(pool, seats);
    run_tasks(pool, 0);
    atomic_fetch_and(&pool->seats_and_busy, ONE_SEAT - 1);
    wait_until(pool, is_idle, &pool->job_finished);
}

static void run_lent_worker(void *pool, int32_t worker)
{
    ptl_cpu_float_mode mode;
    ptl_cpu_enter_float_mode(&mode);
    run_tasks(pool, worker);
    ptl_cpu_leave_float_mode(&mode);
}

void ptl_cpu_pool_run(ptl_cpu_pool *pool, const ptl_cpu_job *job)
{
    const int workers = (int)ptl_min(job->workers, job->tasks);
    if (workers > 1) {
        pool->job = *job;
        pool->job.workers = workers;
        deal_tasks(pool);
    }
    /* Threads that the lender starts must inherit the program's floating-point mode, not ours. */
    if (workers > 1 && pool->lent.parallel_for) {
        pool->lent.parallel_for(pool->lent.user, workers, run_lent_worker, pool);
        return;
    }
    ptl_cpu_float_mode mode;
    ptl_cpu_enter_float_mode(&mode);
    if (workers > 1)
        run_on_own_threads(pool);
    else
        job->run(job->context, 0, 0, job->tasks);
    ptl_cpu_leave_float_mode(&mode);
}

void ptl_cpu_pool_init(ptl_cpu_pool *pool)
{
    atomic_init(&pool->seats_and_busy, 0);
    atomic_init(&pool->closing, false);
    ptl_mutex_init(&pool->mutex);
    ptl_condition_init(&pool->job_offered);
    ptl_condition_init(&pool->job_finished);
    pool->lent = (portile_thread_pool)PORTILE_THREAD_POOL_INIT;
    pool->started = 0;
}

void ptl_cpu_pool_destroy(ptl_cpu_pool *pool)
{
    atomic_store(&pool->closing, true);
    wake_threads(pool, pool->started);
    for (int i = 0; i < pool->started; i++)
        ptl_thread_join(&pool->threads[i]);
    ptl_condition_destroy(&pool->job_finished);
    ptl_condition_destroy(&pool->job_offered);
    ptl_mutex_destroy(&pool->mutex);
}

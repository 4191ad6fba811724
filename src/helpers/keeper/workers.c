#include "helpers/keeper/workers.h"

typedef struct {
    void (*function)(gpointer);
    gpointer data;
} Job;

static void work(gpointer data, G_GNUC_UNUSED gpointer unused)
{
    g_autofree Job *job = data;

    job->function(job->data);
}

void aj_workers_run(void (*function)(gpointer), gpointer data)
{
    static GThreadPool *pool;

    if (pool == NULL) {
        /* No thread may end: GnuTLS frees each thread's random generator only at exit. */
        g_thread_pool_set_max_unused_threads(-1);
        g_thread_pool_set_max_idle_time(0);
        pool = g_thread_pool_new(work, NULL, -1, FALSE, NULL);
    }
    g_thread_pool_push(pool, g_memdup2(&(Job){ function, data }, sizeof(Job)), NULL);
}

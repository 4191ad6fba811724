#include "helpers/keeper/workers.h"

typedef struct {
    void (*function)(gpointer); /* NULL while idle */
    gpointer data;
    GCond has_work;
} Worker;

static GMutex lock;
static GQueue idle;

static gpointer work(gpointer data)
{
    Worker *worker = data;

    while (worker->function != NULL) {
        worker->function(worker->data);

        g_mutex_lock(&lock);
        worker->function = NULL;
        g_queue_push_head(&idle, worker);
        while (worker->function == NULL)
            g_cond_wait(&worker->has_work, &lock);
        g_mutex_unlock(&lock);
    }
    return NULL;
}

gboolean aj_workers_run(void (*function)(gpointer), gpointer data)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    Worker *worker = g_queue_pop_head(&idle);

    if (worker != NULL) {
        worker->function = function;
        worker->data = data;
        g_cond_signal(&worker->has_work);
        return TRUE;
    }

    worker = g_new(Worker, 1);
    *worker = (Worker){ .function = function, .data = data };
    g_cond_init(&worker->has_work);

    g_autoptr(GThread) thread = g_thread_try_new(NULL, work, worker, NULL);
    if (thread == NULL)
        g_free(worker);
    return thread != NULL;
}

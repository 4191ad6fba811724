#include "run/time_limit.h"

static gboolean on_grace_over(gpointer data)
{
    AjTimeLimit *limit = data;

    limit->timer = 0;
    limit->grace_is_over = TRUE;
    return G_SOURCE_REMOVE;
}

void aj_time_limit_end_now(AjTimeLimit *limit)
{
    limit->is_ending = TRUE;
    aj_console_stay_awake(limit->console);
    aj_jail_order(limit->jail, AJ_NUMBERS_FRAME(AJ_INIT_SIGNAL, 0, SIGTERM, AJ_SIGNAL_ALL));
    aj_jail_order(limit->jail, AJ_NUMBERS_FRAME(AJ_INIT_SIGNAL, 0, SIGCONT, AJ_SIGNAL_ALL));
    aj_time_limit_cancel(limit);
    limit->timer = g_timeout_add(AJ_GRACE_MS, on_grace_over, limit);
}

static gboolean on_deadline(gpointer data)
{
    AjTimeLimit *limit = data;

    limit->was_reached = TRUE;
    aj_time_limit_end_now(limit);
    return G_SOURCE_REMOVE;
}

static gboolean dispatch_once(GSource *source, GSourceFunc callback, gpointer data)
{
    (void)source;
    return callback(data);
}

gboolean aj_time_limit_set(AjTimeLimit *limit, gint64 milliseconds)
{
    /* g_timeout_add() cannot wait for longer than 49 days. */
    static GSourceFuncs at_ready_time = { .dispatch = dispatch_once };

    if (milliseconds == AJ_NO_LIMIT)
        return TRUE;

    g_autoptr(GSource) source = g_source_new(&at_ready_time, sizeof(GSource));
    limit->deadline = g_get_monotonic_time() + milliseconds * 1000;
    g_source_set_ready_time(source, limit->deadline);
    g_source_set_callback(source, on_deadline, limit, NULL);
    limit->timer = g_source_attach(source, NULL);

    /* If this process is stopped or stuck, the jail ends the command a little later. */
    guint64 later = milliseconds + AJ_GRACE_MS + 1000;
    return aj_jail_order(limit->jail,
                         AJ_NUMBERS_FRAME(AJ_INIT_SET_DEADLINE, 0, later, later >> 32));
}

void aj_time_limit_note_closed(AjTimeLimit *limit)
{
    limit->was_reached = limit->deadline != 0 && g_get_monotonic_time() >= limit->deadline;
}

void aj_time_limit_cancel(AjTimeLimit *limit)
{
    g_clear_handle_id(&limit->timer, g_source_remove);
}

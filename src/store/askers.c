#include "store/askers.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/process.h"

enum {
    /* For a holder that is stuck without being stopped, as under a debugger. */
    LOCK_WAIT_US = 30 * G_USEC_PER_SEC,
};

int aj_askers_lock(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_RUNTIME], "askers", NULL);
    aj_autofd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    gint64 deadline = g_get_monotonic_time() + LOCK_WAIT_US;

    /* Unlike flock(), this kind of lock tells who holds it. */
    while (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0) {
        struct flock held = { .l_type = F_WRLCK };

        if ((errno != EAGAIN && errno != EACCES) || fcntl(fd, F_GETLK, &held) < 0 ||
            (held.l_type != F_UNLCK && aj_process_is_stopped(held.l_pid)) ||
            g_get_monotonic_time() > deadline)
            return -1;
        g_usleep(1000);
    }
    return aj_fd_steal(&fd);
}

static GPtrArray *new_askers(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
}

GPtrArray *aj_askers_list(const AjStore *store, const char *topic)
{
    g_autoptr(GPtrArray) questions = aj_live_questions(store);
    GPtrArray *askers = new_askers();

    for (guint i = 0; i < questions->len; i++)
        if (g_strcmp0(g_hash_table_lookup(questions->pdata[i], "topic"), topic) == 0)
            g_ptr_array_add(askers, g_hash_table_ref(questions->pdata[i]));
    return askers;
}

static gboolean has_joined(GHashTable *question, GHashTable *earlier)
{
    const char *joins = g_hash_table_lookup(question, "joins");
    const char *id = g_hash_table_lookup(earlier, "id");
    g_auto(GStrv) ids = joins == NULL || id == NULL ? NULL : g_strsplit(joins, " ", -1);

    return ids != NULL && g_strv_contains((const char *const *)ids, id);
}

GPtrArray *aj_askers_of(const GPtrArray *questions, GHashTable *question)
{
    GPtrArray *askers = new_askers();

    for (guint i = 0; i < questions->len; i++)
        if (has_joined(question, questions->pdata[i]))
            g_ptr_array_add(askers, g_hash_table_ref(questions->pdata[i]));
    g_ptr_array_add(askers, g_hash_table_ref(question));
    return askers;
}

GPtrArray *aj_askers_merge(const AjStore *store)
{
    g_autoptr(GPtrArray) questions = aj_live_questions(store);
    GPtrArray *merged = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

    for (guint i = 0; i < questions->len; i++)
        if (!g_ptr_array_find_with_equal_func(questions, questions->pdata[i],
                                              (GEqualFunc)has_joined, NULL))
            g_ptr_array_add(merged, aj_askers_of(questions, questions->pdata[i]));
    return merged;
}

GHashTable *aj_askers_newest(const GPtrArray *askers)
{
    return askers->pdata[askers->len - 1];
}

int aj_askers_send(const AjStore *store, GHashTable *question, AjControlKind kind, AjChoice choice)
{
    aj_autofd int socket = aj_live_connect(store, g_hash_table_lookup(question, "run"));
    g_autoptr(GString) body = g_string_new(g_hash_table_lookup(question, "id"));

    g_string_prepend_len(body, (char *)&(guint32){ GUINT32_TO_LE(choice) }, sizeof(guint32));

    AjFrame request = { .kind = kind, .length = body->len, .body = body->str };
    /* After these two errors, reading the reply tells what has become of the jail. */
    return socket >= 0 && (aj_frame_send(socket, &request, -1, MSG_DONTWAIT) || errno == EPIPE ||
                           errno == ECONNRESET)
               ? aj_fd_steal(&socket)
               : -1;
}

static char *find_turn(const AjStore *store, const char *topic)
{
    return g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", topic, ".turn", NULL);
}

/* The file holds the asker's pid, a space and its question's id. */
static char *read_turn(const AjStore *store, const char *topic)
{
    g_autofree char *path = find_turn(store, topic);
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

void aj_askers_take_turn(const AjStore *store, const char *topic, const char *id,
                         AjPromptRequest *request)
{
    g_autofree char *path = find_turn(store, topic);

    g_snprintf(request->turn, sizeof request->turn, "%d %s", getpid(), id);
    if (g_file_set_contents_full(path, request->turn, -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                 S_IRUSR | S_IWUSR, NULL))
        g_strlcpy(request->turn_path, path, sizeof request->turn_path);
}

void aj_askers_end_turn(const AjStore *store, const char *topic, const char *id)
{
    g_autofree char *path = find_turn(store, topic);
    g_autofree char *turn = read_turn(store, topic);
    const char *space = strchr(turn, ' ');

    if (space != NULL && strcmp(space + 1, id) == 0)
        unlink(path);
}

gboolean aj_askers_is_shown(const AjStore *store, const char *topic)
{
    g_autofree char *turn = read_turn(store, topic);

    return aj_process_is_awake((GPid)g_ascii_strtoll(turn, NULL, 10));
}

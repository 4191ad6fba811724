#include "store/live.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/tree.h"
#include "store/askers.h"
#include "store/published.h"

#define SOCKET ".socket"
#define JANITOR ".janitor"
#define PASTE ".paste"
#define QUESTION ".question"

static int open_directory(const AjStore *store)
{
    return open(store->paths[AJ_STORE_RUNTIME], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The path goes through the descriptor, since the directory's own may be too long for a socket. */
static struct sockaddr_un address_in(int directory, const char *run, const char *suffix)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s%s", directory, run,
               suffix);
    return address;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int aj_live_listen(const AjStore *store, const char *run, GError **error)
{
    aj_autofd int directory = open_directory(store);
    struct sockaddr_un address = address_in(directory, run, SOCKET);
    /* A socket looks dead for a moment during bind(). The lock keeps a sweep from removing it. */
    aj_autofd int fd = directory < 0 || flock(directory, LOCK_SH) < 0 ? -1 : new_socket();

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return aj_fd_steal(&fd);
    aj_fail_errno(error, "cannot make a control socket in %s", store->paths[AJ_STORE_RUNTIME]);
    aj_error_add_cure(error, "point XDG_RUNTIME_DIR at a local directory of yours");
    return -1;
}

static void remove_entry(const AjStore *store, const char *name, const char *suffix)
{
    g_autofree char *path = g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", name, suffix, NULL);

    unlink(path);
}

void aj_live_unlist(const AjStore *store, const char *run)
{
    aj_published_remove(store, run);
    remove_entry(store, run, PASTE);
    remove_entry(store, run, SOCKET);
}

/* Each name locks the byte that its hash gives, so a killed run leaves nothing behind. */
int aj_live_claim_name(const AjStore *store, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_RUNTIME], "names", NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    const char *last_60_bits = hash + strlen(hash) - 15;
    struct flock byte = { .l_type = F_WRLCK,
                          .l_start = g_ascii_strtoll(last_60_bits, NULL, 16),
                          .l_len = 1 };

    if (fd >= 0 && fcntl(fd, F_SETLK, &byte) == 0)
        return aj_fd_steal(&fd);
    if (fd >= 0 && errno == EAGAIN)
        aj_fail(error,
                "a running jail is named %s; choose another name, or end it with agentjail stop %s",
                name, name);
    else
        aj_fail_errno(error, "cannot lock %s", path);
    return -1;
}

int aj_live_connect(const AjStore *store, const char *run)
{
    aj_autofd int directory = open_directory(store);
    struct sockaddr_un address = address_in(directory, run, SOCKET);
    aj_autofd int fd = new_socket();

    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0
               ? aj_fd_steal(&fd)
               : -1;
}

AjLiveReply aj_live_read_reply(const AjStore *store, const char *run, int control, AjFrame *reply)
{
    if (aj_frame_receive_packet(control, reply) && reply->kind == AJ_CONTROL_REPLY)
        return AJ_LIVE_REPLIED;

    /* A supervisor that is ending removes its socket before it closes any connection. */
    aj_autofd int again = aj_live_connect(store, run);
    return again < 0 ? AJ_LIVE_OVER : AJ_LIVE_OTHER_VERSION;
}

GPid aj_live_supervisor(int control)
{
    struct ucred peer;
    socklen_t length = sizeof peer;

    return getsockopt(control, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 ? peer.pid : 0;
}

/* A live socket refuses one of another type with EPROTOTYPE, and its supervisor is not woken. */
static gboolean is_dead(int directory, const char *run)
{
    struct sockaddr_un address = address_in(directory, run, SOCKET);
    aj_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0 &&
           (errno == ECONNREFUSED || errno == ENOENT);
}

/* The names that end in `suffix`, with the suffix cut off. */
static GPtrArray *list(int directory, const char *suffix)
{
    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    GPtrArray *stems = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; names != NULL && i < names->len; i++)
        if (g_str_has_suffix(names->pdata[i], suffix))
            g_ptr_array_add(stems,
                            g_strndup(names->pdata[i], strlen(names->pdata[i]) - strlen(suffix)));
    return stems;
}

GPtrArray *aj_live_runs(const AjStore *store)
{
    aj_autofd int directory = open_directory(store);
    GPtrArray *runs = list(directory, SOCKET);
    gboolean found_dead = FALSE;

    for (guint i = runs->len; i > 0; i--) {
        if (!is_dead(directory, runs->pdata[i - 1]))
            continue;
        if (flock(directory, LOCK_EX | LOCK_NB) == 0 && is_dead(directory, runs->pdata[i - 1]))
            aj_live_unlist(store, runs->pdata[i - 1]);
        flock(directory, LOCK_UN);
        g_ptr_array_remove_index(runs, i - 1);
        found_dead = TRUE;
    }
    if (found_dead)
        g_ptr_array_unref(aj_live_questions(store));
    return runs;
}

int aj_live_list_janitor(const AjStore *store, const char *run)
{
    g_autofree char *path = g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", run, JANITOR, NULL);
    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return fd >= 0 && flock(fd, LOCK_EX) == 0 ? aj_fd_steal(&fd) : -1;
}

void aj_live_unlist_janitor(const AjStore *store, const char *run)
{
    remove_entry(store, run, JANITOR);
}

void aj_live_await_janitors(const AjStore *store)
{
    aj_autofd int directory = open_directory(store);
    g_autoptr(GPtrArray) runs = list(directory, JANITOR);

    for (guint i = 0; i < runs->len; i++) {
        g_autofree char *name = g_strconcat(runs->pdata[i], JANITOR, NULL);
        aj_autofd int lock =
            is_dead(directory, runs->pdata[i]) ? aj_tree_open(directory, name, O_RDONLY) : -1;

        if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_SH)) == 0)
            unlinkat(directory, name, 0);
    }
}

void aj_live_note_paste_key(const AjStore *store, const char *run)
{
    g_autofree char *path = g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", run, PASTE, NULL);
    g_autofree char *now = g_strdup_printf("%" G_GINT64_FORMAT, g_get_monotonic_time());

    /* If this fails, the user is asked. */
    g_file_set_contents_full(path, now, -1, G_FILE_SET_CONTENTS_NONE, S_IRUSR | S_IWUSR, NULL);
}

gint64 aj_live_last_paste_key(const AjStore *store, const char *run)
{
    g_autofree char *path = g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", run, PASTE, NULL);
    g_autofree char *time = NULL;

    return g_file_get_contents(path, &time, NULL, NULL) ? g_ascii_strtoll(time, NULL, 10) : 0;
}

static gboolean fill(int fd, gconstpointer source)
{
    const GString *text = source;

    return aj_fd_write_all(fd, text->str, text->len);
}

gboolean aj_live_post_question(const AjStore *store, const char *id, const GString *json)
{
    aj_autofd int directory = open_directory(store);
    g_autofree char *name = g_strconcat(id, QUESTION, NULL);

    return aj_tree_replace(directory, name, S_IRUSR | S_IWUSR, fill, json);
}

void aj_live_withdraw_question(const AjStore *store, const char *id)
{
    remove_entry(store, id, QUESTION);
}

static int compare_times(gconstpointer a, gconstpointer b)
{
    return g_strcmp0(g_hash_table_lookup(*(GHashTable *const *)a, "time"),
                     g_hash_table_lookup(*(GHashTable *const *)b, "time"));
}

GPtrArray *aj_live_questions(const AjStore *store)
{
    aj_autofd int directory = open_directory(store);
    g_autoptr(GPtrArray) ids = list(directory, QUESTION);
    GPtrArray *questions = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);

    for (guint i = 0; i < ids->len; i++) {
        g_autofree char *name = g_strconcat(ids->pdata[i], QUESTION, NULL);
        g_autoptr(GString) text = aj_tree_read(directory, name, G_MAXUINT16);
        g_autoptr(GHashTable) question = text == NULL ? NULL : aj_json_parse_flat(text->str);
        const char *run = question == NULL ? NULL : g_hash_table_lookup(question, "run");
        const char *topic = question == NULL ? NULL : g_hash_table_lookup(question, "topic");

        if (run != NULL && is_dead(directory, run)) {
            aj_live_withdraw_question(store, ids->pdata[i]);
            if (topic != NULL)
                aj_askers_end_turn(store, topic, ids->pdata[i]);
        } else if (run != NULL) {
            g_ptr_array_add(questions, g_steal_pointer(&question));
        }
    }
    g_ptr_array_sort(questions, compare_times);
    return questions;
}

static int open_watchers(const AjStore *store, int flags)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_RUNTIME], "watchers", NULL);

    return open(path, O_RDONLY | O_CLOEXEC | flags, S_IRUSR | S_IWUSR);
}

int aj_live_begin_watching(const AjStore *store, GError **error)
{
    aj_autofd int fd = open_watchers(store, O_CREAT);

    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }) == 0)
        return aj_fd_steal(&fd);
    aj_fail_errno(error, "cannot lock a file in %s", store->paths[AJ_STORE_RUNTIME]);
    return -1;
}

gboolean aj_live_is_watched(const AjStore *store)
{
    aj_autofd int fd = open_watchers(store, 0);
    struct flock wanted = { .l_type = F_WRLCK };

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
}

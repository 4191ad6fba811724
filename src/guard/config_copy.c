/* The jail's copy of a git config. Inert settings go to the user's file at once. */
#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/lock.h"
#include "git/merge.h"
#include "git/remotes.h"
#include "guard/git_copy.h"
#include "plan/git_secrets.h"
#include "secrets/git_config.h"

/* The notes. Like the changes that are held, they have placeholders for the secrets. */
#define BASE "base"           /* the host's text after the last merge */
#define MERGED "merged"       /* the jail's text after the last merge */
#define CONFLICTS "conflicts" /* as aj_git_apply() describes them */
#define HELD_BASE "held base" /* the change that was already waiting at the start */
#define HELD_WANTED "held wanted"
#define REDACTS "redacts" /* empty if the jail has the real secrets */

#define UNREADABLE "its settings cannot be parsed, or too many have changed"

enum {
    LAST_ATTEMPTS = 50,
    LOCK_PAUSE_US = 10000,
};

static GString *recall(const AjGitCopy *copy, const char *name)
{
    return g_string_new(aj_git_copy_recall(copy, name));
}

static GString *read_config(const char *path)
{
    return aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
}

/* The run's table follows the file, so a token that the user replaces works at once. */
static GString *redact(const AjGitCopy *copy, const GString *real, GError **error)
{
    const AjRunContext *run = copy->run;

    if (*aj_git_copy_recall(copy, REDACTS) == '\0')
        return aj_text_copy(real);
    return aj_git_config_redact(run == NULL ? NULL : run->plan->policy, copy->host_path, real,
                                run == NULL ? NULL : run->secrets, error);
}

/* Returns an empty text if nothing is held for the config. */
static GString *read_held(const AjGitCopy *copy, const AjHeld *held, AjHeldSide side)
{
    const AjHeldChange *change = aj_held_find(held, copy->host_path);
    g_autofree char *path =
        change != NULL && change->kind == AJ_HELD_CONFIG ? aj_held_file(held, change, side) : NULL;
    GString *text = path == NULL ? NULL : read_config(path);

    return text != NULL ? text : g_string_new(NULL);
}

/* Returns `text` with the changes that lead from `from` to `to`, or NULL. */
static GString *with_changes(const GString *text, const GString *from, const GString *to,
                             GString *conflicts)
{
    g_autoptr(GString) result = aj_text_copy(text);

    /* These two cases need no parser, and keep comments. */
    if (g_string_equal(from, to))
        return g_steal_pointer(&result);
    if (g_string_equal(text, from))
        return aj_text_copy(to);
    return aj_git_apply(result, from, to, conflicts) ? g_steal_pointer(&result) : NULL;
}

static gboolean seed(AjGitCopy *copy, const AjHeld *held, GError **error)
{
    g_autoptr(GString) real = read_config(copy->host_path);

    if (real == NULL)
        return aj_fail_errno(error, "cannot read %s", copy->host_path);

    aj_git_copy_note(copy, REDACTS, aj_git_secrets_are_redacted(copy->run->plan) ? "yes" : "");

    g_autoptr(GString) host = redact(copy, real, error);
    if (host == NULL)
        return FALSE;

    g_autoptr(GString) from = read_held(copy, held, AJ_HELD_BASE);
    g_autoptr(GString) to = read_held(copy, held, AJ_HELD_WANTED);
    g_autoptr(GString) conflicts = g_string_new(NULL);
    g_autoptr(GString) jail = with_changes(host, from, to, conflicts);

    if (jail == NULL)
        return aj_fail(error, "cannot parse %s; check it with git config -l", copy->host_path);
    aj_git_copy_note(copy, BASE, host->str);
    aj_git_copy_note(copy, MERGED, jail->str);
    aj_git_copy_note(copy, CONFLICTS, conflicts->str);
    aj_git_copy_note(copy, HELD_BASE, from->str);
    aj_git_copy_note(copy, HELD_WANTED, to->str);

    g_autofree char *parent = g_path_get_dirname(copy->jail_path);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY);

    return aj_tree_replace(directory, strrchr(copy->jail_path, '/') + 1, S_IRUSR | S_IWUSR,
                           aj_tree_fill_lazily, jail) ||
           aj_fail_errno(error, "cannot copy %s into the jail", copy->host_path);
}

static void watch_both(const AjGitCopy *copy, AjDirectoryWatch *watch)
{
    for (int i = 0; i < 2; i++) {
        g_autofree char *path = g_path_get_dirname(i == 0 ? copy->host_path : copy->jail_path);
        aj_autofd int directory = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

        aj_directory_watch_require(watch, directory, TRUE);
    }
}

/*
 * The real file may have the same settings in another order. That must not count as the user's
 * change, since a write to the copy takes the lock from the jail's git.
 */
static void note_base(AjGitCopy *copy, const GString *merged, const GString *real)
{
    g_autoptr(GString) host = g_string_equal(merged, real) ? NULL : redact(copy, real, NULL);
    g_autoptr(GString) keys = host == NULL ? NULL : aj_git_name_changes(merged, host);

    aj_git_copy_note(copy, BASE, keys != NULL && keys->len == 0 ? host->str : merged->str);
}

/* Returns 0, or the errno of a write that failed. What cannot be parsed is left as it is. */
static int exchange(AjGitCopy *copy)
{
    g_autoptr(GString) base = recall(copy, BASE);
    g_autoptr(GString) real = read_config(copy->host_path);
    g_autoptr(GString) host = real == NULL ? NULL : redact(copy, real, NULL);
    g_autoptr(GString) jail = read_config(copy->jail_path);

    if (host == NULL || jail == NULL ||
        (g_string_equal(host, base) && strcmp(jail->str, aj_git_copy_recall(copy, MERGED)) == 0))
        return 0;

    g_autoptr(GString) conflicts = recall(copy, CONFLICTS);
    g_autoptr(GString) new_jail = with_changes(host, base, jail, conflicts);
    g_autoptr(GString) new_host = aj_text_copy(host);
    g_autoptr(GString) new_real = aj_text_copy(real);

    if (new_jail == NULL)
        return 0;
    if (!g_string_equal(new_jail, host)) {
        g_autoptr(GString) refused =
            aj_git_merge(new_host, new_jail, copy->own, copy->host_path, copy->project);

        if (refused == NULL || !aj_git_config_write_back(new_real, host, new_host, refused))
            return 0;
    }

    /* The copy goes first, so that the base is right whichever write fails. */
    if (!aj_git_replace(AT_FDCWD, copy->jail_path, jail, new_jail))
        return errno;
    aj_git_copy_note(copy, CONFLICTS, conflicts->str);
    aj_git_copy_note(copy, BASE, host->str);
    aj_git_copy_note(copy, MERGED, host->str);
    if (!aj_git_replace(AT_FDCWD, copy->host_path, real, new_real))
        return errno;
    note_base(copy, new_host, new_real);
    aj_git_copy_note(copy, MERGED, new_jail->str);
    return 0;
}

static gboolean merge(AjGitCopy *copy)
{
    return exchange(copy) != EEXIST;
}

/* Adds what the user must know of each remote that is disabled in `host`. */
static void describe_disabled(GString *note, const GString *host)
{
    g_autoptr(GHashTable) config = aj_git_config_parse(host);
    g_autoptr(GList) keys = config == NULL ? NULL : g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next) {
        g_autofree char *former = aj_git_former_url_key(key->data);

        if (former == NULL || !aj_git_url_is_disabled(g_hash_table_lookup(config, key->data)))
            continue;
        g_string_append_printf(note, "; until then %s is disabled, and a push fails",
                               (const char *)key->data);
        if (g_hash_table_contains(config, former))
            g_string_append_printf(note, "; the old URL is in git config %s", former);
    }
}

static gboolean hold(const AjGitCopy *copy, AjGitHolder *holder, const GString *base,
                     const GString *wanted, const GString *keys, GError **error)
{
    g_autofree char *shown = aj_text_escape_short(keys->str, 300);
    g_autoptr(GString) note = g_string_new(shown);
    const mode_t mode = S_IFREG | S_IRUSR | S_IWUSR;

    describe_disabled(note, base);
    return aj_held_add(holder->held, holder->run, AJ_HELD_CONFIG, copy->host_path,
                       (AjHeldVersion){ mode, base }, (AjHeldVersion){ mode, wanted }, note->str,
                       error);
}

/* Adds this jail's changes to those that wait, which another jail may have added to meanwhile. */
static gboolean hold_changes(const AjGitCopy *copy, AjGitHolder *holder, const GString *jail,
                             GString *conflicts, GError **error)
{
    AjHeld *held = aj_git_holder_open(holder, error);

    if (held == NULL)
        return FALSE;

    g_autoptr(GString) base = recall(copy, BASE);
    g_autoptr(GString) old_from = recall(copy, HELD_BASE);
    g_autoptr(GString) old_to = recall(copy, HELD_WANTED);
    g_autoptr(GString) from = read_held(copy, held, AJ_HELD_BASE);
    g_autoptr(GString) to = read_held(copy, held, AJ_HELD_WANTED);
    g_autoptr(GString) outdated = g_string_new(NULL);
    g_autoptr(GString) unchanged = with_changes(base, old_from, old_to, outdated);
    g_autoptr(GString) waiting = with_changes(base, from, to, outdated);
    g_autoptr(GString) wanted =
        unchanged && waiting ? with_changes(waiting, unchanged, jail, conflicts) : NULL;
    g_autoptr(GString) keys = wanted == NULL ? NULL : aj_git_name_changes(base, wanted);
    g_autoptr(GString) new_keys = keys == NULL ? NULL : aj_git_name_changes(waiting, wanted);
    AjHeldChange *earlier = aj_held_find(held, copy->host_path);

    if (new_keys == NULL)
        return aj_fail(error, UNREADABLE);
    if (keys->len == 0 && earlier != NULL && earlier->kind == AJ_HELD_CONFIG)
        aj_held_remove(held, earlier);
    return keys->len == 0 || (new_keys->len == 0 && outdated->len == 0) ||
           hold(copy, holder, base, wanted, keys, error);
}

static void tell(const AjGitCopy *copy, const AjGitHolder *holder, const char *start,
                 const char *rest)
{
    g_autofree char *shown = aj_text_escape_short(rest, 500);
    g_autofree char *what = g_strconcat(start, shown, NULL);

    holder->report.tell(copy->host_path, what, holder->report.data);
}

static gboolean finish(AjGitCopy *copy, AjGitHolder *holder, GError **error)
{
    g_autofree char *lock = g_strconcat(copy->jail_path, ".lock", NULL);
    int failure;

    /* The jail's git may have been ended with the lock in its hands. */
    aj_tree_unlink(AT_FDCWD, lock);
    for (int attempt = 0; (failure = exchange(copy)) == EEXIST && attempt < LAST_ATTEMPTS;
         attempt++)
        g_usleep(LOCK_PAUSE_US);
    if (failure != 0)
        tell(copy, holder, "could not be written, so all of the jail's changes to it wait: ",
             failure == EEXIST ? "config.lock is in the way" : g_strerror(failure));

    g_autoptr(GString) jail = read_config(copy->jail_path);
    if (jail == NULL)
        return aj_fail_errno(error, "cannot read them");

    g_autoptr(GString) conflicts = recall(copy, CONFLICTS);
    gboolean is_settled = strcmp(jail->str, aj_git_copy_recall(copy, BASE)) == 0 &&
                          *aj_git_copy_recall(copy, HELD_WANTED) == '\0' &&
                          *aj_git_copy_recall(copy, HELD_BASE) == '\0';
    gboolean done = is_settled || hold_changes(copy, holder, jail, conflicts, error);

    if (conflicts->len > 0)
        tell(copy, holder, "was changed outside the jail too, and keeps that value for ",
             conflicts->str);
    return done;
}

const AjGitCopyKind aj_config_copy = { seed, watch_both, merge, finish };

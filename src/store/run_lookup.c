#include "store/run_lookup.h"

#include "common/error.h"
#include "common/text.h"
#include "store/live.h"
#include "store/runs.h"

static gboolean is_id(const char *word)
{
    return strlen(word) == AJ_RUN_ID_LENGTH && strspn(word, "0123456789abcdef") == AJ_RUN_ID_LENGTH;
}

gboolean aj_run_check_name(const char *name, GError **error)
{
    if (is_id(name))
        return aj_fail(error, "'%s' looks like a run's id; choose another name", name);
    return aj_text_matches("[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) ||
           aj_fail(error,
                   "'%s' cannot be a name; use up to 64 letters, digits, '-', '_' and '.', and "
                   "begin with a letter or a digit",
                   name);
}

static gboolean has_member(GHashTable *start, const char *key, const char *value)
{
    g_autofree char *as_logged = g_utf8_make_valid(value, -1);

    return start != NULL && g_strcmp0(g_hash_table_lookup(start, key), as_logged) == 0;
}

/* The latest of the runs whose start line has this member. */
static const char *find_latest(const AjStore *store, const GPtrArray *ids, const char *key,
                               const char *value)
{
    g_autofree char *latest_time = NULL;
    const char *latest = NULL;

    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(GHashTable) start = aj_run_read_start(store, ids->pdata[i]);

        if (!has_member(start, key, value) ||
            g_strcmp0(g_hash_table_lookup(start, "time"), latest_time) <= 0)
            continue;
        g_free(latest_time);
        latest_time = g_strdup(g_hash_table_lookup(start, "time"));
        latest = ids->pdata[i];
    }
    return latest;
}

char *aj_run_resolve_name(const AjStore *store, const char *word)
{
    if (word == NULL || is_id(word))
        return g_strdup(word);

    /* The running jails come first, since they are few. */
    g_autoptr(GPtrArray) running = aj_live_runs(store);
    const char *id = find_latest(store, running, "name", word);
    if (id != NULL)
        return g_strdup(id);

    g_autoptr(GPtrArray) all = aj_run_list(store);
    id = find_latest(store, all, "name", word);
    return g_strdup(id != NULL ? id : word);
}

const char *aj_run_choose(const AjStore *store, const GPtrArray *ids, const char *word,
                          const char *project, const char *what, GError **error)
{
    g_autofree char *prefix = aj_run_resolve_name(store, word);
    const char *found = word == NULL ? find_latest(store, ids, "project", project) : NULL;

    /* An empty word, as from an unset variable, must not stand for any run. */
    for (guint i = 0; prefix != NULL && *prefix != '\0' && i < ids->len; i++) {
        const char *id = ids->pdata[i];

        if (!g_str_has_prefix(id, prefix))
            continue;
        if (found != NULL) {
            aj_fail(error, "both %s and %s start with '%s'; give more of the id", found, id, word);
            return NULL;
        }
        found = id;
    }

    if (found == NULL && word == NULL)
        aj_fail(error, "there is no %s in %s; go to its project, or give its id", what, project);
    else if (found == NULL)
        aj_fail(error, "no %s is named '%s', or has an id that starts so; see agentjail ps --all",
                what, word);
    return found;
}

/* Sets *id to the project's running jail, or to NULL. Fails if there are several. */
static gboolean find_only_running(const AjStore *store, const char *project, char **id,
                                  GError **error)
{
    g_autoptr(GPtrArray) running = aj_live_runs(store);
    g_autoptr(GString) list = g_string_new(NULL);
    const char *found = NULL;
    guint count = 0;

    for (guint i = 0; i < running->len; i++) {
        g_autoptr(GHashTable) start = aj_run_read_start(store, running->pdata[i]);

        if (!has_member(start, "project", project))
            continue;

        const char *name = g_hash_table_lookup(start, "name");
        if (name == NULL)
            name = g_hash_table_lookup(start, "program");
        found = running->pdata[i];
        g_string_append_printf(list, "%s%s (%s)", count++ > 0 ? ", " : "", found,
                               name != NULL ? name : "no command");
    }
    *id = count == 1 ? g_strdup(found) : NULL;
    return count <= 1 ||
           aj_fail(error, "several jails run in this project: %s; give the id or the name of one",
                   list->str);
}

char *aj_run_find(const AjStore *store, const char *word, const char *project, GError **error)
{
    char *id = NULL;

    if (word == NULL && (!find_only_running(store, project, &id, error) || id != NULL))
        return id;

    g_autoptr(GPtrArray) all = aj_run_list(store);
    return g_strdup(aj_run_choose(store, all, word, project, "run", error));
}

char *aj_run_find_running(const AjStore *store, const char *word, const char *project,
                          GError **error)
{
    g_autoptr(GError) failure = NULL;
    char *id = NULL;

    if (word == NULL) {
        if (find_only_running(store, project, &id, error) && id == NULL)
            aj_fail(error, "there is no running jail in %s; start one, or see agentjail ps",
                    project);
        return id;
    }

    g_autoptr(GPtrArray) running = aj_live_runs(store);
    id = g_strdup(aj_run_choose(store, running, word, project, "running jail", &failure));
    if (id != NULL)
        return id;

    g_autofree char *ended = aj_run_find(store, word, project, NULL);
    if (ended != NULL)
        aj_fail(error, "the run %s has ended; see agentjail log %s, or start another", word, ended);
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

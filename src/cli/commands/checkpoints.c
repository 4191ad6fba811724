/* agentjail checkpoints: lists the project's checkpoints, and what they leave out. */
#include <stdio.h>

#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/json.h"
#include "common/path.h"
#include "common/text.h"

enum {
    MOST_NAMED = 20,
};

static const char *const why_unsaved[] = {
    [AJ_UNSAVED_REBUILT] = "a tool rebuilds it",
    [AJ_UNSAVED_LARGE] = "it is ignored and large",
    [AJ_UNSAVED_UNREADABLE] = "it cannot be read, or is another file system",
};

typedef struct {
    const char *project;
    GString *json; /* NULL for a list in words */
    guint count;
} Listing;

static const char *shorten(const char *path, const char *project)
{
    const char *name = aj_path_beneath(path, project);

    return name == NULL ? path : *name == '\0' ? "." : name;
}

static void list_unsaved(const char *path, AjUnsaved why, gpointer data)
{
    Listing *listing = data;

    if (listing->json != NULL)
        aj_json_string(listing->json, NULL, shorten(path, listing->project));
    else if (++listing->count <= MOST_NAMED)
        aj_print("Left out: %s (%s)", shorten(path, listing->project), why_unsaved[why]);
}

static GDateTime *to_date(const AjCheckpoint *checkpoint)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);

    return g_date_time_add(epoch, checkpoint->time / 1000);
}

/* What is left out is given only for the start of the latest run, since finding it takes a walk. */
static gboolean print_json(AjCheckpointStore *store, const AjCheckpoint *checkpoint,
                           gboolean with_unsaved, GError **error)
{
    g_autoptr(GString) json = g_string_new(NULL);
    g_autoptr(GDateTime) date = to_date(checkpoint);
    g_autofree char *time = g_date_time_format(date, "%Y-%m-%dT%H:%M:%S.%fZ");
    g_autofree char *reason = aj_checkpoint_reason(checkpoint);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "id", checkpoint->id);
    aj_json_string(json, "time", time);
    aj_json_string(json, "run", checkpoint->run);
    aj_json_string(json, "reason", reason);
    if (checkpoint->is_partial) {
        aj_json_open(json, "only", '[');
        for (guint i = 0; i < checkpoint->roots->len; i++)
            aj_json_string(json, NULL, shorten(checkpoint->roots->pdata[i], checkpoint->project));
        aj_json_close(json, ']');
    }
    if (with_unsaved) {
        aj_json_open(json, "left_out", '[');
        if (!aj_checkpoint_find_unsaved(store, checkpoint, list_unsaved,
                                        &(Listing){ checkpoint->project, json, 0 }, error))
            return FALSE;
        aj_json_close(json, ']');
    }
    aj_json_close(json, '}');
    puts(json->str);
    return TRUE;
}

static void add_row(AjTable *table, const AjCheckpoint *checkpoint)
{
    g_autoptr(GDateTime) date = to_date(checkpoint);
    g_autoptr(GDateTime) local = g_date_time_to_local(date);
    g_autofree char *time = g_date_time_format(local, "%Y-%m-%d %H:%M:%S");
    g_autofree char *reason = aj_checkpoint_reason(checkpoint);
    g_autofree char *shown =
        g_strconcat(reason, checkpoint->is_partial ? " (only the paths that it names)" : "", NULL);

    aj_table_add(table, { checkpoint->id, AJ_STYLE_STRONG }, AJ_PLAIN(time),
                 AJ_PLAIN(*checkpoint->run != '\0' ? checkpoint->run : "-"), AJ_PLAIN(shown));
}

static gboolean print_table(AjCheckpointStore *store, const GPtrArray *checkpoints,
                            const AjCheckpoint *start, GError **error)
{
    AjTable *table = aj_table_new();

    aj_table_add(table, { "CHECKPOINT", AJ_STYLE_FAINT }, { "TIME", AJ_STYLE_FAINT },
                 { "RUN", AJ_STYLE_FAINT }, { "REASON", AJ_STYLE_FAINT });
    for (guint i = 0; i < checkpoints->len; i++)
        add_row(table, checkpoints->pdata[i]);
    aj_table_finish(table);
    if (start == NULL)
        return TRUE;

    Listing listing = { start->project, NULL, 0 };
    if (!aj_checkpoint_find_unsaved(store, start, list_unsaved, &listing, error))
        return FALSE;
    if (listing.count > MOST_NAMED)
        aj_print("Left out: %u more; --json has them all", listing.count - MOST_NAMED);
    return TRUE;
}

static gboolean list(const AjInvocation *invocation, gboolean as_json, GError **error)
{
    g_autoptr(AjCheckpointStore) store =
        aj_checkpoint_store_find(&invocation->store, invocation->project, error);
    g_autoptr(GPtrArray) checkpoints =
        store == NULL ? g_ptr_array_new() : aj_checkpoint_list(store, invocation->project, error);

    if (store == NULL && (*error)->code == ENOENT)
        g_clear_error(error);
    if (*error != NULL)
        return FALSE;

    for (guint i = checkpoints->len; i > 0; i--)
        if (((const AjCheckpoint *)checkpoints->pdata[i - 1])->kind == AJ_CHECKPOINT_WATCHED)
            g_ptr_array_remove_index(checkpoints, i - 1);
    if (checkpoints->len == 0 && !as_json)
        aj_print("%s has no checkpoints. An agent's run takes them, and so does any run with "
                 "--set jail.checkpoints=on.",
                 invocation->project);

    const AjCheckpoint *start = aj_checkpoint_choose(checkpoints, NULL, NULL);
    for (guint i = 0; as_json && i < checkpoints->len; i++)
        if (!print_json(store, checkpoints->pdata[i], checkpoints->pdata[i] == start, error))
            return FALSE;
    return as_json || checkpoints->len == 0 || print_table(store, checkpoints, start, error);
}

int aj_cli_checkpoints(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    return aj_invocation_init(&invocation, arguments, error) &&
                   list(&invocation, arguments->json, error)
               ? 0
               : AJ_EXIT_FAILED;
}

#include "checkpoint/checkpoint.h"

#include "checkpoint/store.h"
#include "common/error.h"
#include "store/record.h"

enum {
    ID_BYTES = 5,
};

/*
 * The version, the time, a finer time that makes the id unique, the kind, whether it is partial,
 * the detail, the run, the project, the two git directories, the roots, the rebuilt names, the top.
 */
static const AjRecordVersion versions[] = { { "(uxxubayayayayayaayaayay)", NULL } };

void aj_checkpoint_free(AjCheckpoint *checkpoint)
{
    if (checkpoint == NULL)
        return;
    g_free(checkpoint->id);
    g_free(checkpoint->detail);
    g_free(checkpoint->run);
    g_free(checkpoint->project);
    g_free(checkpoint->git_directory);
    g_free(checkpoint->common_directory);
    g_clear_pointer(&checkpoint->roots, g_ptr_array_unref);
    g_strfreev(checkpoint->rebuilt_names);
    g_free(checkpoint);
}

static char *copy_text(const char *text)
{
    return g_strdup(text == NULL ? "" : text);
}

AjCheckpoint *aj_checkpoint_copy(const AjCheckpoint *checkpoint)
{
    AjCheckpoint *copy = g_memdup2(checkpoint, sizeof *checkpoint);

    copy->id = g_strdup(checkpoint->id);
    copy->detail = copy_text(checkpoint->detail);
    copy->run = copy_text(checkpoint->run);
    copy->project = copy_text(checkpoint->project);
    copy->git_directory = copy_text(checkpoint->git_directory);
    copy->common_directory = copy_text(checkpoint->common_directory);
    copy->rebuilt_names = checkpoint->rebuilt_names == NULL ? g_new0(char *, 1)
                                                            : g_strdupv(checkpoint->rebuilt_names);
    copy->roots = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < checkpoint->roots->len; i++)
        g_ptr_array_add(copy->roots, g_strdup(checkpoint->roots->pdata[i]));
    return copy;
}

static char *format_id(const AjObjectId *id)
{
    GString *text = g_string_new(NULL);

    for (int i = 0; i < ID_BYTES; i++)
        g_string_append_printf(text, "%02x", id->bytes[i]);
    return g_string_free(text, FALSE);
}

AjCheckpoint *aj_checkpoint_record(AjPack *pack, const AjCheckpoint *about, gboolean is_temporary,
                                   GError **error)
{
    g_autoptr(AjCheckpoint) new = aj_checkpoint_copy(about);
    g_autoptr(GString) data = aj_record_pack(g_variant_new(
        "(uxxub^ay^ay^ay^ay^ay@aay^aay@ay)", (guint32)G_N_ELEMENTS(versions), new->time,
        g_get_real_time(), new->kind, new->is_partial, new->detail, new->run, new->project,
        new->git_directory, new->common_directory, aj_record_pack_paths(new->roots),
        new->rebuilt_names,
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &new->top, sizeof new->top, 1)));
    AjObjectId id;

    if (is_temporary)
        aj_object_hash(AJ_OBJECT_CHECKPOINT, data->str, data->len, &id);
    else if (!aj_pack_put(pack, AJ_OBJECT_CHECKPOINT, data->str, data->len, &id, error))
        return NULL;
    g_free(new->id);
    new->id = format_id(&id);
    return g_steal_pointer(&new);
}

static AjCheckpoint *load(AjPack *pack, guint number)
{
    g_autoptr(GString) data = g_string_new(NULL);
    gint64 offset = aj_pack_find_checkpoint(pack, number);
    AjObjectHeader header;

    if (offset == 0 || !aj_pack_read(pack, offset, &header, data) ||
        header.kind != AJ_OBJECT_CHECKPOINT)
        return NULL;

    g_autoptr(GVariant) record = aj_record_unpack(data, versions, pack->directory, NULL);
    if (record == NULL)
        return NULL;

    g_autoptr(AjCheckpoint) found = g_new0(AjCheckpoint, 1);
    g_autoptr(GVariant) top = NULL;
    GVariant *roots;
    g_variant_get(record, "(uxxub^ay^ay^ay^ay^ay@aay^aay@ay)", NULL, &found->time, NULL,
                  &found->kind, &found->is_partial, &found->detail, &found->run, &found->project,
                  &found->git_directory, &found->common_directory, &roots, &found->rebuilt_names,
                  &top);
    found->roots = g_ptr_array_new_with_free_func(g_free);
    aj_record_unpack_paths(roots, found->roots);
    if (g_variant_get_size(top) != sizeof found->top || found->kind > AJ_CHECKPOINT_WATCHED)
        return NULL;
    memcpy(&found->top, g_variant_get_data(top), sizeof found->top);
    found->id = format_id(&header.id);
    found->offset = offset;
    return g_steal_pointer(&found);
}

const AjCheckpoint *aj_checkpoint_at(AjCheckpointStore *store, guint number)
{
    if (store->loaded->pdata[number] == NULL)
        store->loaded->pdata[number] = load(store->pack, number);
    return store->loaded->pdata[number];
}

gboolean aj_checkpoint_is_trusted(const AjCheckpointStore *store, const AjCheckpoint *checkpoint)
{
    return checkpoint->offset >= store->pack->index.state.trusted_from;
}

GPtrArray *aj_checkpoint_list(AjCheckpointStore *store, const char *project, GError **error)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func((GDestroyNotify)aj_checkpoint_free);

    /* A trim or a repair gives the checkpoints new numbers, so the listing then starts again. */
    do {
        if (!aj_checkpoint_store_refresh(store, error))
            return NULL;
        g_ptr_array_set_size(list, 0);
        for (guint number = store->loaded->len; number-- > 0;) {
            const AjCheckpoint *checkpoint = aj_checkpoint_at(store, number);

            if (checkpoint != NULL && strcmp(checkpoint->project, project) == 0)
                g_ptr_array_add(list, aj_checkpoint_copy(checkpoint));
        }
    } while (store->loaded_epoch != store->pack->index.state.epoch);
    return g_steal_pointer(&list);
}

/* If the latest run's start is missing, the one before it would take back two runs. */
static const AjCheckpoint *choose_latest_start(const GPtrArray *checkpoints, GError **error)
{
    const AjCheckpoint *latest = NULL;
    const char *last_run = NULL;

    for (guint i = 0; i < checkpoints->len; i++) {
        const AjCheckpoint *each = checkpoints->pdata[i];

        if (each->kind == AJ_CHECKPOINT_UNDO || each->kind == AJ_CHECKPOINT_WATCHED)
            continue;
        last_run = last_run != NULL ? last_run : each->run;
        if (each->kind != AJ_CHECKPOINT_START && each->kind != AJ_CHECKPOINT_APPLY)
            continue;
        latest = latest != NULL ? latest : each;
        if (strcmp(each->run, last_run) == 0)
            return latest;
    }
    if (last_run != NULL)
        aj_fail(error,
                "the checkpoint of the latest run's start is damaged or missing; choose another "
                "from agentjail checkpoints");
    else
        aj_fail(error, "no run in this project has a checkpoint; an agent's run takes them, and so "
                       "does any run with --set jail.checkpoints=on");
    return NULL;
}

const AjCheckpoint *aj_checkpoint_choose(const GPtrArray *checkpoints, const char *prefix,
                                         GError **error)
{
    const AjCheckpoint *chosen = NULL;

    if (prefix == NULL)
        return choose_latest_start(checkpoints, error);
    for (guint i = 0; i < checkpoints->len; i++) {
        const AjCheckpoint *each = checkpoints->pdata[i];

        if (*prefix == '\0' || each->kind == AJ_CHECKPOINT_WATCHED ||
            !g_str_has_prefix(each->id, prefix))
            continue;
        if (chosen != NULL) {
            aj_fail(error, "more than one checkpoint starts with \"%s\"; give more of its id",
                    prefix);
            return NULL;
        }
        chosen = each;
    }
    if (chosen == NULL)
        aj_fail(error, "this project has no checkpoint \"%s\"; agentjail checkpoints lists them",
                prefix);
    return chosen;
}

char *aj_checkpoint_reason(const AjCheckpoint *checkpoint)
{
    static const char *const reasons[] = {
        [AJ_CHECKPOINT_START] = "start",           [AJ_CHECKPOINT_COMMAND] = "before ",
        [AJ_CHECKPOINT_TIMER] = "during the run",  [AJ_CHECKPOINT_END] = "end",
        [AJ_CHECKPOINT_UNDO] = "before undo",      [AJ_CHECKPOINT_APPLY] = "before apply",
        [AJ_CHECKPOINT_WATCHED] = "watched files",
    };

    return g_strconcat(reasons[checkpoint->kind],
                       checkpoint->kind == AJ_CHECKPOINT_COMMAND ? checkpoint->detail : "", NULL);
}

#include "checkpoint/take.h"

#include <sys/file.h>
#include <time.h>

#include "checkpoint/roots.h"
#include "checkpoint/store.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"

enum {
    /* How many partial checkpoints are tried as a base, so that many of them cost no more. */
    MAX_PARTIAL_BASES = 16,
};

static gboolean covers(const AjCheckpoint *checkpoint, const AjCheckpoint *wanted)
{
    const GPtrArray *roots = checkpoint->roots;
    /* The guard finds a file by its root, so it needs the very same ones. */
    gboolean is_exact = wanted->kind == AJ_CHECKPOINT_WATCHED;

    /* Comparing by position first keeps the usual case, the same roots again, linear. */
    for (guint i = 0; i < wanted->roots->len; i++)
        if ((i >= roots->len || strcmp(roots->pdata[i], wanted->roots->pdata[i]) != 0) &&
            (is_exact || aj_path_find_above(roots, wanted->roots->pdata[i]) < 0))
            return FALSE;
    return is_exact ? roots->len == wanted->roots->len
                    : wanted->is_partial || !checkpoint->is_partial;
}

/* Returns the checkpoint that best serves as a cache of the files' status, or NULL. */
static const AjCheckpoint *find_base(AjCheckpointStore *store, const AjCheckpoint *wanted)
{
    gboolean is_watched = wanted->kind == AJ_CHECKPOINT_WATCHED;
    const AjCheckpoint *newest = NULL;
    guint tried = 0;

    for (guint number = store->loaded->len; number-- > 0;) {
        const AjCheckpoint *each = aj_checkpoint_at(store, number);

        if (each == NULL || strcmp(each->project, wanted->project) != 0 ||
            (each->kind == AJ_CHECKPOINT_WATCHED) != is_watched)
            continue;
        if (!aj_checkpoint_is_trusted(store, each))
            break;
        if (!each->is_partial || (tried++ < MAX_PARTIAL_BASES && covers(each, wanted)))
            return each;
        newest = newest == NULL ? each : newest;
        if (is_watched && tried >= MAX_PARTIAL_BASES)
            break;
    }
    return newest;
}

static AjCheckpoint *take_once(AjCheckpointStore *store, const AjTakeRequest *request,
                               gboolean may_use_base, GError **error)
{
    AjCheckpoint about = request->about;
    struct timespec now;
    gboolean differs;

    aj_pack_drop_batch(store->pack);
    if (!aj_checkpoint_store_refresh(store, error))
        return NULL;

    /* File times come from this clock, which lags behind the precise one. */
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    about.id = NULL;
    about.time = aj_nanoseconds(&now);
    about.rebuilt_names = (GStrv)request->rebuilt_names;

    const AjCheckpoint *base = may_use_base ? find_base(store, &about) : NULL;
    if (!aj_scan_roots(store, request, base, &about.top, &differs, error))
        return NULL;

    gboolean is_needless =
        request->only_if_changed && !differs && base != NULL && covers(base, &about);
    if (is_needless && about.is_partial)
        aj_pack_drop_batch(store->pack);

    g_autoptr(AjCheckpoint) checkpoint =
        is_needless ? aj_checkpoint_copy(base)
                    : aj_checkpoint_record(store->pack, &about, request->is_temporary, error);
    return checkpoint != NULL && aj_pack_commit(store->pack, error) ? g_steal_pointer(&checkpoint)
                                                                    : NULL;
}

AjCheckpoint *aj_checkpoint_take(AjCheckpointStore *store, const AjTakeRequest *request,
                                 GError **error)
{
    aj_autofd int lock = aj_checkpoint_store_lock(store, LOCK_SH, error);
    g_autoptr(GError) failure = NULL;

    if (lock < 0)
        return NULL;

    AjCheckpoint *checkpoint = take_once(store, request, TRUE, &failure);
    if (checkpoint != NULL)
        return checkpoint;
    /* The store was damaged. The second attempt reads every file, and relies on nothing old. */
    if (failure->code == 0 || failure->code == ESTALE)
        checkpoint = take_once(store, request, FALSE, error);
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    if (checkpoint == NULL && flock(lock, LOCK_EX | LOCK_NB) == 0)
        aj_pack_take_back(store->pack);
    return checkpoint;
}

gboolean aj_checkpoint_store_flush(AjCheckpointStore *store, GError **error)
{
    aj_autofd int lock = aj_checkpoint_store_lock(store, LOCK_SH, error);

    return lock >= 0 && aj_pack_sync(store->pack, error);
}

AjCheckpoint *aj_checkpoint_take_like(AjCheckpointStore *store, const AjCheckpoint *model,
                                      AjCheckpointKind kind, gboolean is_temporary, GError **error)
{
    AjTakeRequest request = { .about = *model,
                              .rebuilt_names = (const char *const *)model->rebuilt_names,
                              .also_cover = model,
                              .is_temporary = is_temporary };

    request.about.kind = kind;
    request.about.detail = request.about.run = NULL;
    return aj_checkpoint_take(store, &request, error);
}

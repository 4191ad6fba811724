#include "store/old_answers.h"

#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "store/kept.h"

gboolean aj_old_answers_retire(const AjStore *store, const char *worktree)
{
    g_autofree char *path = aj_kept_path(store, worktree, AJ_LAYER_ANSWERS);
    g_autofree char *old = g_strconcat(path, ".old", NULL);

    return rename(path, old) == 0 || errno == ENOENT;
}

static const AjRule *find_equal(const GPtrArray *rules, const AjRule *rule)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *each = rules->pdata[i];

        if (each->section == rule->section && strcmp(each->subject, rule->subject) == 0)
            return each;
    }
    return NULL;
}

static gboolean add(const AjStore *store, const AjContext *context, const AjRule *answer,
                    GError **error)
{
    g_autoptr(GPtrArray) shared =
        aj_kept_read(store, context, context->repository, AJ_LAYER_ANSWERS, error);
    if (shared == NULL)
        return FALSE;

    const AjRule *rival = find_equal(shared, answer);
    if (rival != NULL && rival->verdict != answer->verdict)
        aj_say("this repository's worktrees now share their answers, and %s had both %s and %s; "
               "it is now %s, which you can change in %s",
               answer->subject, aj_verdict_name(rival->verdict), aj_verdict_name(answer->verdict),
               aj_verdict_name(MIN(rival->verdict, answer->verdict)), context->answers_file);
    return (rival != NULL && rival->verdict <= answer->verdict) ||
           aj_kept_remember(store, context, AJ_LAYER_ANSWERS, answer, error);
}

gboolean aj_old_answers_take_over(const AjStore *store, const AjContext *context,
                                  const char *worktree, GError **error)
{
    g_autofree char *path = aj_kept_path(store, worktree, AJ_LAYER_ANSWERS);

    if (access(path, F_OK) < 0)
        return TRUE;

    aj_autofd int lock G_GNUC_UNUSED = aj_store_lock(store);
    g_autoptr(GPtrArray) own = aj_kept_read(store, context, worktree, AJ_LAYER_ANSWERS, error);
    if (own == NULL)
        return FALSE;
    for (guint i = 0; i < own->len; i++)
        if (!add(store, context, own->pdata[i], error))
            return FALSE;
    return aj_old_answers_retire(store, worktree) || aj_fail_errno(error, "cannot rename %s", path);
}

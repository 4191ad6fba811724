#include "run/review_grants.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"
#include "guard/baseline.h"
#include "protocol/parse_client.h"
#include "review/overlay.h"
#include "secrets/git_config.h"

struct AjReviewGrants {
    const AjRun *run;
    /* How many overlays may be mounted. The kernel would miss a file that we put in one of them. */
    guint mounted;
    GPtrArray *covered; /* the git configs whose redacted text is in an overlay */
};

static gboolean contains(const GPtrArray *paths, const char *path)
{
    return g_ptr_array_find_with_equal_func((GPtrArray *)paths, path, g_str_equal, NULL);
}

static gboolean needs_cover(const AjPlan *plan, const char *path)
{
    return contains(plan->secret_git_configs, path) &&
           aj_path_find_above(plan->overlaid, path) >= 0;
}

AjReviewGrants *aj_review_grants_new(const AjRun *run)
{
    const AjPlan *plan = run->request->plan;
    AjReviewGrants *grants = g_new(AjReviewGrants, 1);

    *grants = (AjReviewGrants){ run, plan->overlaid->len, g_ptr_array_new_with_free_func(g_free) };
    for (guint i = 0; i < plan->secret_git_configs->len; i++)
        if (needs_cover(plan, plan->secret_git_configs->pdata[i]))
            g_ptr_array_add(grants->covered, g_strdup(plan->secret_git_configs->pdata[i]));
    return grants;
}

void aj_review_grants_free(AjReviewGrants *grants)
{
    g_ptr_array_unref(grants->covered);
    g_free(grants);
}

static gboolean fail_to_change_cover(const char *path, GError **error)
{
    g_autofree char *why =
        g_strdup_printf("whether its review shows the secrets in %s is fixed", path);

    return aj_fail_not_live(error, why);
}

/* A config that is covered already is redacted again, so that its placeholders work again. */
static gboolean cover(AjReviewGrants *grants, const char *path, GError **error)
{
    const AjRunContext *context = &grants->run->context;
    gboolean is_covered = contains(grants->covered, path);

    if (!is_covered && aj_path_find_above(context->plan->overlaid, path) < (int)grants->mounted)
        return fail_to_change_cover(path, error);

    /* These may be the run's first secrets. */
    prctl(PR_SET_DUMPABLE, 0);
    g_autoptr(GString) real = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
    if (real == NULL)
        return aj_fail_errno(error, "cannot read %s", path);

    g_autoptr(GString) text =
        aj_git_config_redact(context->plan->policy, path, real, context->secrets, error);
    aj_parse_stop();
    if (text == NULL || is_covered)
        return text != NULL;
    if (!aj_overlay_cover(grants->run->request->review, path, text, error))
        return FALSE;
    g_ptr_array_add(grants->covered, g_strdup(path));
    return TRUE;
}

static gboolean follow_covers(AjReviewGrants *grants, const AjPlan *old, GError **error)
{
    const AjPlan *plan = grants->run->context.plan;

    for (guint i = 0; i < grants->covered->len; i++) {
        const char *path = grants->covered->pdata[i];

        if (!needs_cover(old, path) || needs_cover(plan, path))
            continue;
        if (aj_layout_lookup(plan->layout, path)->is_overlaid)
            return fail_to_change_cover(path, error);
        aj_secret_table_forget(grants->run->context.secrets, path);
    }
    for (guint i = 0; i < plan->secret_git_configs->len; i++) {
        const char *path = plan->secret_git_configs->pdata[i];

        if (needs_cover(plan, path) && !needs_cover(old, path) && !cover(grants, path, error))
            return FALSE;
    }
    return TRUE;
}

gboolean aj_review_grants_follow(AjReviewGrants *grants, const AjPlan *old, GError **error)
{
    const AjPlan *plan = grants->run->context.plan;
    AjReview *review = grants->run->request->review;

    if (review == NULL || plan->layout == old->layout)
        return TRUE;

    guint count = review->protected->len;

    if (!aj_review_set_roots(review, plan->overlaid, error) || !follow_covers(grants, old, error))
        return FALSE;
    aj_baseline_protect_in_review(plan, review);
    /* The record goes first, so that a kill leaves no change that the review does not know of. */
    if ((plan->overlaid->len > grants->mounted || review->protected->len > count) &&
        !aj_review_save(review, error))
        return FALSE;
    grants->mounted = MAX(grants->mounted, plan->overlaid->len);
    return TRUE;
}

#include "guard/new_secrets.h"

#include <dirent.h>
#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/overrides.h"
#include "plan/secret_files.h"
#include "plan/secret_grants.h"
#include "protocol/init_protocol.h"
#include "store/places.h"

enum {
    LOOK_AGAIN_MS = 50,
    MAX_LOOKS = 40,
    MAX_WAITING = 1000,
    MAX_EXCLUDE_BYTES = 1 << 20,
    MAX_EXAMPLE_BYTES = 1 << 16,
};

typedef struct {
    AjMount mount;
    AjGrant grant;
    gboolean is_lifted; /* by a change of the plan; others may still point to it */
} Mask;

struct AjNewSecrets {
    AjNewSecretsParts parts;
    AjNameRules *rules;
    GHashTable *planned; /* the paths that the plan has judged */
    GHashTable *masks;   /* path → Mask */
    GHashTable *waiting; /* path → how often it has been looked at */
    guint timer;
};

static void mask_free(gpointer data)
{
    Mask *mask = data;

    g_free(mask->mount.path);
    g_free(mask->mount.source);
    g_free(mask);
}

static GHashTable *new_waiting(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void note_planned(AjNewSecrets *secrets, const AjPlan *plan)
{
    g_hash_table_remove_all(secrets->planned);
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (grant->place.exists && aj_rule_is_by_name(grant->rule, plan->policy))
            g_hash_table_add(secrets->planned, g_strdup(grant->named));
    }
}

static const char *top_of(const AjPlan *plan)
{
    return plan->files->checkout != NULL ? plan->files->checkout : plan->policy->context->project;
}

AjNewSecrets *aj_new_secrets_new(const AjNewSecretsParts *parts)
{
    const AjPlan *plan = parts->decider->run->plan;
    AjNameRules *rules = plan->features & AJ_HAS_MOUNTS ? aj_name_rules_new(plan->policy) : NULL;

    if (rules == NULL)
        return NULL;

    aj_name_rules_extend(rules, top_of(plan));

    AjNewSecrets *secrets = g_new(AjNewSecrets, 1);
    *secrets = (AjNewSecrets){
        *parts,        rules,
        new_waiting(), g_hash_table_new_full(g_str_hash, g_str_equal, NULL, mask_free),
        new_waiting(), 0
    };
    note_planned(secrets, plan);
    return secrets;
}

void aj_new_secrets_stop(AjNewSecrets *secrets)
{
    g_clear_handle_id(&secrets->timer, g_source_remove);
}

void aj_new_secrets_free(AjNewSecrets *secrets)
{
    aj_new_secrets_stop(secrets);
    aj_name_rules_free(secrets->rules);
    g_hash_table_unref(secrets->planned);
    g_hash_table_unref(secrets->masks);
    g_hash_table_unref(secrets->waiting);
    g_free(secrets);
}

static gboolean is_shown_on_purpose(const AjPolicy *policy, const AjRule *by_name, const char *path)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if ((rule->verdict == AJ_VERDICT_READ || rule->verdict == AJ_VERDICT_WRITE) &&
            aj_rule_beats(rule, 0, by_name, 0) && aj_path_matches(path, rule->subject))
            return TRUE;
    }
    return FALSE;
}

/* The kernel does not say who wrote a file, but it counts the bytes that each process writes. */
static gboolean may_be_the_jails(AjUserEdits *edits, const char *path, const struct stat *status)
{
    gint64 born = aj_tree_birth(path);

    return edits != NULL && aj_user_edits_jail_may_have_written(edits, born, status->st_size) &&
           aj_user_edits_jail_may_have_written(edits, MAX(born, aj_nanoseconds(&status->st_mtim)),
                                               1);
}

/* The jail could have copied only a placeholder, or a key in a file such as .env.example. */
static gboolean holds_users_key(const AjNewSecrets *secrets, const char *path)
{
    if (!aj_holds_issued_key(path, ""))
        return FALSE;

    const GPtrArray *entries = secrets->parts.table->entries;
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    g_autoptr(GString) known = g_string_new(NULL);

    for (guint i = 0; names != NULL && i < names->len && known->len < MAX_EXAMPLE_BYTES; i++) {
        g_autoptr(GString) text = aj_name_rules_skip(secrets->rules, names->pdata[i])
                                      ? aj_tree_read(directory, names->pdata[i], MAX_EXAMPLE_BYTES)
                                      : NULL;

        if (text != NULL)
            g_string_append_c(g_string_append(known, text->str), '\n');
    }
    for (guint i = 0; i < entries->len; i++)
        g_string_append_printf(known, "%s\n",
                               ((AjSecretEntry *)entries->pdata[i])->secret.placeholder);
    return aj_holds_issued_key(path, known->str);
}

static gboolean is_masked(const AjNewSecrets *secrets, const char *path)
{
    const Mask *mask = g_hash_table_lookup(secrets->masks, path);

    return mask != NULL && !mask->is_lifted;
}

static Mask *mask_new(AjNewSecrets *secrets, const char *path, const AjRule *rule)
{
    const AjLayout *layout = secrets->parts.decider->run->plan->layout;
    Mask *mask = g_hash_table_lookup(secrets->masks, path);

    if (mask == NULL) {
        mask = g_new0(Mask, 1);
        mask->mount.path = g_strdup(path);
        g_hash_table_insert(secrets->masks, mask->mount.path, mask);
    }
    g_free(mask->mount.source);
    mask->is_lifted = FALSE;
    mask->mount = (AjMount){
        .kind = rule->verdict == AJ_VERDICT_REDACT ? AJ_MOUNT_REDACTED : AJ_MOUNT_TEXT,
        .path = mask->mount.path,
        .source = aj_mask_notice(rule),
        .grant = &mask->grant,
        .container = aj_layout_lookup(layout, path),
    };
    mask->grant = (AjGrant){ .named = mask->mount.path,
                             .place.real = mask->mount.path,
                             .rule = rule,
                             .verdict = rule->verdict };
    return mask;
}

/* Git's settings for masks are fixed at the start, so the jail gets a longer info/exclude. */
static gboolean exclude(AjNewSecrets *secrets, const Mask *mask, const char *checkout,
                        const char *common_directory, GError **error)
{
    const int *handles = secrets->parts.handles;
    g_autofree char *path = g_build_filename(common_directory, "info/exclude", NULL);
    g_autoptr(GString) text = aj_tree_read(handles[AJ_HANDLE_ROOT], path + 1, MAX_EXCLUDE_BYTES);
    g_autofree char *pattern = aj_git_pattern_escape(aj_path_beneath(mask->mount.path, checkout));
    g_autofree char *name = aj_mount_source_name(path);
    g_autofree char *source = g_build_filename(AJ_MASKS_IN_MEMORY, name, NULL);

    if (text == NULL)
        return TRUE;
    g_string_append_printf(text, "\n/%s\n", pattern);

    aj_autofd int made = aj_tree_make(handles[AJ_HANDLE_MEMORY], source, S_IFREG);
    aj_autofd int fd = aj_tree_open(handles[AJ_HANDLE_MEMORY], source, O_WRONLY);
    if (made < 0 || fd < 0 || !aj_fd_write_all(fd, text->str, text->len))
        return aj_fail_errno(error, "%s cannot be kept out of git", mask->mount.path);
    if (is_masked(secrets, path))
        return TRUE;

    Mask *cover = mask_new(secrets, path, mask->grant.rule);
    cover->mount.kind = AJ_MOUNT_REDACTED;
    cover->grant.text = ""; /* It is generated, and hides nothing. */
    return aj_masks_add(secrets->parts.masks, &cover->mount, error);
}

static gboolean keep_out_of_git(AjNewSecrets *secrets, const Mask *mask, GError **error)
{
    const char *project = top_of(secrets->parts.decider->run->plan);
    g_autofree char *checkout = aj_find_checkout(mask->mount.path, project);
    gboolean done = TRUE;

    while (done && checkout != NULL) {
        g_autofree char *inner = g_steal_pointer(&checkout);
        AjRepository repository;

        aj_repository_find(inner, &repository);
        done = repository.common_directory == NULL ||
               exclude(secrets, mask, inner, repository.common_directory, error);
        aj_repository_clear(&repository);
        checkout = aj_find_checkout(inner, project);
    }
    return done;
}

static gboolean takes_edits(const Mask *mask, const AjPlan *plan)
{
    const AjMount *container = mask->mount.container;

    return mask->grant.verdict == AJ_VERDICT_REDACT && mask->grant.text == NULL &&
           aj_mount_is_writable_host(container) && !container->is_overlaid &&
           aj_secret_grants_allow_edits(plan->files, plan->policy, mask->mount.path);
}

static gboolean add_mask(AjNewSecrets *secrets, const char *path, const AjRule *rule,
                         const struct stat *status, GError **error)
{
    const AjDecider *decider = secrets->parts.decider;
    const AjPlan *plan = decider->run->plan;
    Mask *mask = mask_new(secrets, path, rule);
    const char *name = aj_path_shorten(path, plan->policy->context->project);

    mask->grant.place.status = *status;
    mask->grant.is_untracked = aj_rule_is_built_in(rule);
    mask->mount.takes_edits = takes_edits(mask, plan);
    if (rule->verdict == AJ_VERDICT_HIDE)
        aj_summary_add_standing_notice(decider->summary, "%s was hidden; to show it: --read %s",
                                       name, name);
    return (rule->verdict == AJ_VERDICT_REDACT
                ? aj_redacted_add(secrets->parts.redacted, &mask->mount, error)
                : aj_places_record_untracked(decider->run->store, path, error)) &&
           aj_masks_add(secrets->parts.masks, &mask->mount, error) &&
           keep_out_of_git(secrets, mask, error);
}

/* A checkout writes its files before its index, so *is_early is set while git holds the lock. */
static gboolean is_left_to_git(const AjRunContext *run, const char *path, const AjRule *rule,
                               gboolean *is_early)
{
    const char *project = top_of(run->plan);
    g_autofree char *checkout = aj_find_checkout(path, project);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    AjRepository repository;

    if (checkout == NULL || !aj_rule_is_built_in(rule) || aj_places_was_untracked(run->store, path))
        return FALSE;
    aj_repository_find(checkout, &repository);
    *is_early =
        repository.git_directory != NULL && aj_tree_has(repository.git_directory, "index.lock");
    aj_repository_clear(&repository);
    g_ptr_array_add(paths, (gpointer)path);

    g_autoptr(GHashTable) tracked = aj_find_tracked(paths, project);
    return aj_is_left_to_git(tracked, path, rule);
}

/* Returns FALSE if it is too early to judge the file, which is never so without `may_wait`. */
static gboolean judge(AjNewSecrets *secrets, const char *path, const AjRule *rule,
                      gboolean may_wait)
{
    const AjNewSecretsParts *parts = &secrets->parts;
    struct stat status = aj_tree_look(path);
    g_autoptr(GError) error = NULL;
    g_auto(AjFrozen) frozen = { 0 };
    gboolean is_early = FALSE;

    /* An editor keeps its swap file open, so no event tells of the first write. */
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        return !may_wait;
    if (!S_ISREG(status.st_mode) ||
        (aj_mount_is_writable_host(aj_layout_lookup(parts->decider->run->plan->layout, path)) &&
         may_be_the_jails(parts->edits, path, &status) && !holds_users_key(secrets, path)) ||
        (rule->verdict == AJ_VERDICT_HIDE && aj_is_public_pem(path)))
        return TRUE;

    aj_freezer_stop_promptly(parts->handles[AJ_HANDLE_PROC], &frozen);
    gboolean is_left = is_left_to_git(parts->decider->run, path, rule, &is_early);
    gboolean waits = !is_left && is_early && may_wait;

    if (!is_left && !waits && !add_mask(secrets, path, rule, &status, &error)) {
        parts->report.fail(error, parts->report.data);
        return TRUE;
    }
    aj_freezer_continue(parts->handles[AJ_HANDLE_PROC], &frozen);
    if (!is_left && !waits)
        parts->report.tell(path, rule->verdict == AJ_VERDICT_HIDE ? "was hidden" : "was redacted",
                           parts->report.data);
    return !waits;
}

static gboolean look_again(gpointer data);

static void look(AjNewSecrets *secrets, const char *directory, const char *name, guint looks)
{
    const AjPlan *plan = secrets->parts.decider->run->plan;
    const AjRule *rule = aj_name_rules_match(secrets->rules, directory, name);
    g_autofree char *path = rule == NULL ? NULL : g_build_filename(directory, name, NULL);

    if (rule == NULL || g_hash_table_contains(secrets->planned, path) || is_masked(secrets, path) ||
        aj_layout_lookup(plan->layout, path)->kind != AJ_MOUNT_HOST ||
        is_shown_on_purpose(plan->policy, rule, path))
        return;

    /* The user may later put a secret into a file that the jail has made. */
    aj_autofd int parent = aj_tree_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    if (parent >= 0)
        aj_directory_watch_try(secrets->parts.watch, parent, directory, TRUE);

    if (judge(secrets, path, rule,
              looks < MAX_LOOKS && g_hash_table_size(secrets->waiting) < MAX_WAITING))
        return;
    g_hash_table_insert(secrets->waiting, g_steal_pointer(&path), GUINT_TO_POINTER(looks + 1));
    if (secrets->timer == 0)
        secrets->timer = g_timeout_add(LOOK_AGAIN_MS, look_again, secrets);
}

static gboolean look_again(gpointer data)
{
    AjNewSecrets *secrets = data;
    g_autoptr(GHashTable) waiting = secrets->waiting;
    GHashTableIter each;

    secrets->timer = 0;
    secrets->waiting = new_waiting();
    g_hash_table_iter_init(&each, waiting);
    for (gpointer path, looks; g_hash_table_iter_next(&each, &path, &looks);) {
        g_autofree char *directory = g_path_get_dirname(path);

        look(secrets, directory, strrchr(path, '/') + 1, GPOINTER_TO_UINT(looks));
    }
    return G_SOURCE_REMOVE;
}

void aj_new_secrets_note(AjNewSecrets *secrets, const char *directory, const char *name)
{
    look(secrets, directory, name, 0);
}

void aj_new_secrets_watch(AjNewSecrets *secrets, const char *directory)
{
    const AjPlan *plan = secrets->parts.decider->run->plan;

    if (plan->files->checkout == NULL || !aj_name_rules_hold_in(secrets->rules, directory) ||
        aj_path_beneath(directory, plan->policy->context->project) != NULL ||
        aj_layout_lookup(plan->layout, directory)->kind != AJ_MOUNT_HOST)
        return;

    aj_autofd int fd = aj_tree_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return;
    aj_directory_watch_try(secrets->parts.watch, fd, directory, FALSE);

    DIR *listing = aj_tree_opendir(directory);
    for (const struct dirent *entry;
         listing != NULL && (entry = aj_tree_readdir(listing)) != NULL;) {
        const char *name = entry->d_name;
        g_autofree char *path = g_build_filename(directory, name, NULL);

        if (entry->d_type != DT_DIR)
            look(secrets, directory, name, 0);
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            aj_new_secrets_watch(secrets, path);
    }
    if (listing != NULL)
        closedir(listing);
}

void aj_new_secrets_follow(AjNewSecrets *secrets, GPtrArray *wanted)
{
    const AjPlan *plan = secrets->parts.decider->run->plan;
    GHashTableIter each;

    note_planned(secrets, plan);
    g_hash_table_iter_init(&each, secrets->masks);
    for (gpointer path, value; g_hash_table_iter_next(&each, &path, &value);) {
        Mask *mask = value;

        mask->mount.container = aj_layout_lookup(plan->layout, path);
        mask->mount.takes_edits = takes_edits(mask, plan);
        mask->grant.place.status = aj_tree_look(path);
        /* A file that is missing now is judged afresh when it comes back. */
        mask->is_lifted = !S_ISREG(mask->grant.place.status.st_mode) ||
                          mask->mount.container->kind != AJ_MOUNT_HOST ||
                          strcmp(mask->mount.container->path, path) == 0 ||
                          is_shown_on_purpose(plan->policy, mask->grant.rule, path);
        if (!mask->is_lifted)
            g_ptr_array_add(wanted, &mask->mount);
    }
}

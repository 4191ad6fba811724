#include "plan/copied_trees.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/programs.h"
#include "plan/secret_files.h"

enum {
    MAX_COPIED_ENTRIES = 32,
    MAX_DIRECTORY_ENTRIES = 512, /* so that one directory cannot use up a search */
    MAX_SEARCHED_ENTRIES = 2048, /* in one tree, nearest to its top first */
    MAX_PACKAGE_ENTRIES = 512,   /* in node_modules and the like, where only links are sought */
};

typedef struct {
    AjPlan *plan;
    AjFileMap *map;
    AjNameRules *secrets; /* may be NULL */
} Planner;

typedef struct {
    guint entries;
    GPtrArray *links;
    GPtrArray *files;
    GPtrArray *skipped; /* the directories that the search for secrets leaves out */
} Survey;

static void survey_clear(Survey *survey)
{
    g_clear_pointer(&survey->links, g_ptr_array_unref);
    g_clear_pointer(&survey->files, g_ptr_array_unref);
    g_clear_pointer(&survey->skipped, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Survey, survey_clear)

static void offer_child(Planner *planner, const AjGrant *copy, const char *name,
                        gboolean is_needed);

static void survey_directory(Survey *survey, const char *directory, GPtrArray *pending,
                             gboolean wants_files, guint limit)
{
    DIR *listing = aj_tree_opendir(directory);
    const struct dirent *entry;

    if (listing == NULL)
        return;
    while (survey->entries < limit && (entry = aj_tree_readdir(listing)) != NULL) {
        const char *name = entry->d_name;

        g_autofree char *path = g_strconcat(directory, "/", name, NULL);
        mode_t type =
            entry->d_type == DT_UNKNOWN ? aj_tree_look(path).st_mode : DTTOIF(entry->d_type);

        survey->entries++;
        if (S_ISLNK(type) || S_ISDIR(type))
            g_ptr_array_add(S_ISLNK(type) ? survey->links : pending, g_steal_pointer(&path));
        else if (wants_files)
            g_ptr_array_add(survey->files, g_steal_pointer(&path));
    }
    closedir(listing);
}

static void survey_tree(const Planner *planner, Survey *survey, const char *top)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);

    *survey =
        (Survey){ 0, g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                  g_ptr_array_new_with_free_func(g_free) };
    survey_directory(survey, top, pending, TRUE, MAX_SEARCHED_ENTRIES);
    for (guint i = 0; i < pending->len; i++) {
        const char *name = strrchr(pending->pdata[i], '/') + 1;

        if (strcmp(name, ".git") == 0) {
            survey->entries += MAX_COPIED_ENTRIES;
            g_ptr_array_add(planner->map->repositories, g_strdup(pending->pdata[i]));
        } else if (planner->secrets != NULL && aj_name_rules_skip(planner->secrets, name)) {
            g_ptr_array_add(survey->skipped, g_strdup(pending->pdata[i]));
        } else if (survey->entries < MAX_SEARCHED_ENTRIES) {
            survey_directory(survey, pending->pdata[i], pending, TRUE,
                             survey->entries + MAX_DIRECTORY_ENTRIES);
        }
    }

    guint limit = survey->entries + MAX_PACKAGE_ENTRIES;
    for (guint i = 0; i < survey->skipped->len && survey->entries < limit; i++)
        survey_directory(survey, survey->skipped->pdata[i], survey->skipped, FALSE, limit);
}

/* Redacts or hides the file at `real` if `path` is named like a secret, as in the project. */
static gboolean cover_if_secret(Planner *planner, const char *path, const char *real)
{
    const char *name = strrchr(path, '/') + 1;
    const AjRule *rule =
        planner->secrets == NULL ? NULL : aj_name_rules_match_name(planner->secrets, name);

    if (rule == NULL || (rule->verdict == AJ_VERDICT_HIDE && aj_is_public_pem(real)))
        return FALSE;

    const AjGrant *around = aj_file_map_lookup(planner->map, real);
    if (!g_hash_table_contains(planner->map->winners, real) &&
        (around == NULL ||
         (aj_rule_is_built_in(around->rule) && around->verdict != AJ_VERDICT_HIDE)))
        aj_file_map_impose(planner->map, aj_file_map_add(planner->map, real, rule));
    return TRUE;
}

static void cover_secrets(Planner *planner, const Survey *survey)
{
    for (guint i = 0; i < survey->files->len; i++)
        cover_if_secret(planner, survey->files->pdata[i], survey->files->pdata[i]);
}

static gboolean is_dot_path(const AjFileMap *map, const char *real)
{
    const char *in_home = aj_path_beneath(real, map->home);

    return in_home != NULL && *in_home == '.';
}

/* Such as ~/notes and ~/.claude/projects. */
static gboolean is_at_top_of_private(const AjFileMap *map, const char *real)
{
    g_autofree char *parent = g_path_get_dirname(real);
    const AjGrant *grant = g_hash_table_lookup(map->winners, parent);

    return grant != NULL && grant->scratch == NULL && grant->verdict == AJ_VERDICT_PRIVATE;
}

/*
 * A skill's author may have made a link in it, and can guess paths such as ~/.bashrc. Other skills
 * lie beside it, and a dotfile manager keeps its files in a directory of the same name.
 */
static gboolean may_be_personal(const AjPlan *plan, const AjResolved *place, const char *tree)
{
    g_autofree char *parent = g_path_get_dirname(tree);
    g_autofree char *name = g_strconcat(strrchr(tree, '/'), "/", NULL);
    const char *real = place->real;

    if (S_ISDIR(place->status.st_mode) &&
        (aj_derived_is_shared(plan, real) || is_at_top_of_private(plan->files, real)))
        return TRUE;
    return is_dot_path(plan->files, real) &&
           strstr(aj_path_beneath(real, plan->files->home), name) == NULL &&
           (aj_path_beneath(real, parent) == NULL || aj_derived_is_shared(plan, parent));
}

/* Returns FALSE if the jail sees the link's target anyway. */
static gboolean warn_of_personal(AjFileMap *map, const char *link, const char *real)
{
    const AjGrant *around = aj_file_map_lookup(map, real);

    if (around != NULL && around->verdict != AJ_VERDICT_PRIVATE)
        return FALSE;

    g_autofree char *word = aj_text_quote(real);
    g_ptr_array_add(map->warnings,
                    g_strdup_printf("%s leads to what may be personal; to show it: --read %s, or "
                                    "to end this warning, under [filesystem]: %s = hide",
                                    link, word, real));
    return TRUE;
}

/* Whether a link at or beneath `from` leads to what no rule withholds, and not above itself. */
static gboolean may_follow(const AjFileMap *map, const char *from, const AjResolved *place)
{
    const AjGrant *around = aj_file_map_lookup(map, place->real);

    if (!place->exists || !(S_ISDIR(place->status.st_mode) || S_ISREG(place->status.st_mode)) ||
        aj_path_beneath(from, place->real) != NULL ||
        aj_path_beneath(map->home, place->real) != NULL ||
        aj_path_beneath(place->real, "/proc") != NULL ||
        aj_file_map_untrusted_link(map, place) != NULL)
        return FALSE;
    if (around == NULL || around->verdict != AJ_VERDICT_PRIVATE)
        return around == NULL || around->verdict != AJ_VERDICT_HIDE;
    return aj_rule_is_built_in(around->rule) && strcmp(around->place.real, place->real) != 0;
}

static AjGrant *add_candidate(AjFileMap *map, const char *path, const char *top)
{
    g_autofree char *reason = g_strconcat("part of ", top, NULL);

    return aj_file_map_imply(map, path, AJ_VERDICT_READ, FALSE, g_intern_string(reason));
}

static void show(Planner *planner, AjGrant *grant, const char *top);

/* `top` is the copied directory, which `explain` gives as the reason. */
static void follow_link(Planner *planner, const char *link, const char *tree, const char *top)
{
    AjFileMap *map = planner->map;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(map->resolver, link, &place);
    if (aj_path_beneath(place.real, tree) != NULL || !may_follow(map, link, &place))
        return;

    /* Such as a virtual environment's Python, which needs its installation. */
    if (aj_derived_is_on(planner->plan) && S_ISREG(place.status.st_mode) &&
        (place.status.st_mode & S_IXUSR) && aj_program_is_one(place.real))
        aj_program_offer(planner->plan, link, "a program that a skill links to");

    if (may_be_personal(planner->plan, &place, tree) && warn_of_personal(map, link, place.real))
        return;
    if (S_ISREG(place.status.st_mode))
        cover_if_secret(planner, link, place.real);
    show(planner, add_candidate(map, link, top), top);
}

static void mount_tree(Planner *planner, AjGrant *grant, const Survey *survey, const char *top)
{
    aj_file_map_impose(planner->map, grant);
    cover_secrets(planner, survey);
    for (guint i = 0; i < survey->links->len; i++)
        follow_link(planner, survey->links->pdata[i], grant->place.real, top);
}

/* Makes the target of a link visible at its real path. */
static void show(Planner *planner, AjGrant *grant, const char *top)
{
    const char *real = grant->place.real;
    const AjGrant *around = aj_file_map_lookup(planner->map, real);
    g_auto(Survey) survey = { 0 };

    /* A copy lies where its rule names it, which a dotfile manager's link makes another place. */
    if (around != NULL && around->verdict == AJ_VERDICT_COPY && around->place.links->len > 0 &&
        aj_rule_is_built_in(around->rule) && strcmp(around->place.real, real) != 0) {
        const char *rest = aj_path_beneath(real, around->place.real);
        g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));

        offer_child(planner, around, name, TRUE);
    }
    if ((around != NULL && around->verdict != AJ_VERDICT_PRIVATE) ||
        !aj_file_map_plans(planner->map, real) ||
        (S_ISREG(grant->place.status.st_mode) && cover_if_secret(planner, real, real)))
        return;
    survey_tree(planner, &survey, real);
    mount_tree(planner, grant, &survey, top);
}

/* The jail gets the link itself, so a redacted .env behind it must be put at its real path. */
static void rename_copies_behind(AjFileMap *map, const AjGrant *link)
{
    for (guint i = 0; link->place.links->len > 0 && i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];
        g_autofree char *old = NULL;
        const char *rest = aj_path_beneath(grant->named, link->named);

        if (rest == NULL || *rest == '\0' || !aj_verdict_copies(grant->verdict))
            continue;
        old = grant->named;
        grant->named = g_build_filename(link->place.real, rest, NULL);
    }
}

static void offer_child(Planner *planner, const AjGrant *copy, const char *name, gboolean is_needed)
{
    AjFileMap *map = planner->map;
    g_autofree char *named = g_build_filename(copy->named, name, NULL);
    g_autofree char *entry = g_build_filename(copy->place.real, name, NULL);
    g_auto(AjResolved) place = { 0 };
    g_auto(Survey) survey = { 0 };

    aj_resolve(map->resolver, named, &place);

    const AjGrant *winner = g_hash_table_lookup(map->winners, place.real);
    gboolean is_link = strcmp(entry, place.real) != 0;

    if ((!S_ISDIR(place.status.st_mode) && !is_needed) ||
        !may_follow(map, copy->place.real, &place) ||
        (winner != NULL && !aj_grant_shows_host(winner)))
        return;
    if (!is_link && winner == NULL) {
        survey_tree(planner, &survey, place.real);
        if (!is_needed && survey.entries <= MAX_COPIED_ENTRIES && survey.links->len == 0) {
            cover_secrets(planner, &survey);
            return;
        }
    }

    AjGrant *grant = add_candidate(map, named, copy->named);
    /* The user made this link, and may keep a skill at the top of the home. */
    if (is_link &&
        (aj_derived_is_shared(planner->plan, place.real) ||
         (is_dot_path(map, place.real) && is_at_top_of_private(map, place.real))) &&
        warn_of_personal(map, named, place.real))
        return;
    rename_copies_behind(map, grant);
    if (is_link)
        show(planner, grant, copy->named);
    else if (winner == NULL && aj_file_map_plans(map, place.real))
        mount_tree(planner, grant, &survey, copy->named);
}

void aj_copied_trees_offer(AjPlan *plan)
{
    AjFileMap *map = plan->files;
    g_autoptr(AjNameRules) secrets = NULL;

    for (guint i = 0, count = map->candidates->len; i < count; i++) {
        const AjGrant *copy = map->candidates->pdata[i];
        const AjGrant *winner = g_hash_table_lookup(map->winners, copy->place.real);

        if (copy->verdict != AJ_VERDICT_COPY || !S_ISDIR(copy->place.status.st_mode) ||
            winner == NULL || winner->verdict != AJ_VERDICT_COPY ||
            !aj_rule_is_built_in(winner->rule))
            continue;

        aj_autofd int directory = aj_tree_open(AT_FDCWD, copy->place.real, O_PATH | O_DIRECTORY);
        g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

        if (secrets == NULL)
            secrets = aj_name_rules_new(plan->policy);
        for (guint j = 0; names != NULL && j < names->len; j++)
            offer_child(&(Planner){ plan, map, secrets }, copy, names->pdata[j], FALSE);
    }
}

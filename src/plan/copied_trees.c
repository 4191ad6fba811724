#include "plan/copied_trees.h"

#include <dirent.h>
#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/programs.h"
#include "plan/secret_files.h"

enum {
    MAX_COPIED_ENTRIES = 32,
    MAX_SEARCHED_ENTRIES = 512, /* in one tree, nearest to its top first */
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
} Survey;

static void survey_clear(Survey *survey)
{
    g_clear_pointer(&survey->links, g_ptr_array_unref);
    g_clear_pointer(&survey->files, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Survey, survey_clear)

static void offer_child(Planner *planner, const AjGrant *copy, const char *name,
                        gboolean is_needed);

static void survey_directory(Survey *survey, const char *directory, GPtrArray *pending)
{
    DIR *listing = opendir(directory);
    const struct dirent *entry;

    if (listing == NULL)
        return;
    while (survey->entries < MAX_SEARCHED_ENTRIES && (entry = readdir(listing)) != NULL) {
        const char *name = entry->d_name;

        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;

        char *path = g_strconcat(directory, "/", name, NULL);
        mode_t type =
            entry->d_type == DT_UNKNOWN ? aj_tree_look(path).st_mode : DTTOIF(entry->d_type);

        survey->entries++;
        g_ptr_array_add(S_ISLNK(type)   ? survey->links
                        : S_ISDIR(type) ? pending
                                        : survey->files,
                        path);
    }
    closedir(listing);
}

static void survey_tree(Survey *survey, const char *top)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);

    *survey = (Survey){ 0, g_ptr_array_new_with_free_func(g_free),
                        g_ptr_array_new_with_free_func(g_free) };
    g_ptr_array_add(pending, g_strdup(top));
    for (guint i = 0; i < pending->len && survey->entries < MAX_SEARCHED_ENTRIES; i++)
        if (g_str_has_suffix(pending->pdata[i], "/.git"))
            survey->entries += MAX_COPIED_ENTRIES;
        else
            survey_directory(survey, pending->pdata[i], pending);
}

/* Redacts or hides a file that is named like a secret, as in the project. */
static gboolean cover_if_secret(Planner *planner, const char *real)
{
    const char *name = strrchr(real, '/') + 1;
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

/* Such as ~/Documents, ~/.config and ~/.claude/projects. */
static gboolean is_personal_directory(const AjPlan *plan, const AjResolved *place)
{
    g_autofree char *parent = g_path_get_dirname(place->real);
    const AjGrant *grant = g_hash_table_lookup(plan->files->winners, parent);

    return S_ISDIR(place->status.st_mode) &&
           (aj_derived_is_shared(plan, place->real) ||
            (grant != NULL && grant->scratch == NULL && grant->verdict == AJ_VERDICT_PRIVATE));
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

    const AjGrant *around = aj_file_map_lookup(map, place.real);
    if (is_personal_directory(planner->plan, &place) &&
        (around == NULL || around->verdict == AJ_VERDICT_PRIVATE))
        g_ptr_array_add(map->warnings,
                        g_strdup_printf("%s leads to %s, which may be personal; to show it: --read "
                                        "%s, or to end this warning, under [filesystem]: %s = hide",
                                        link, place.real, place.real, place.real));
    else
        show(planner, add_candidate(map, link, top), top);
}

static void mount_tree(Planner *planner, AjGrant *grant, const Survey *survey, const char *top)
{
    aj_file_map_impose(planner->map, grant);
    for (guint i = 0; i < survey->files->len; i++)
        cover_if_secret(planner, survey->files->pdata[i]);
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
        (S_ISREG(grant->place.status.st_mode) && cover_if_secret(planner, real)))
        return;
    survey_tree(&survey, real);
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
        survey_tree(&survey, place.real);
        if (!is_needed && survey.entries <= MAX_COPIED_ENTRIES && survey.links->len == 0)
            return;
    }

    AjGrant *grant = add_candidate(map, named, copy->named);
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

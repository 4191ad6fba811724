#include "policy/policy.h"

#include <stdlib.h>

#include "common/error.h"
#include "common/path.h"
#include "policy/kept.h"
#include "policy/line.h"
#include "policy/reader.h"
#include "policy/source.h"

enum {
    MAX_INCLUDE_DEPTH = 16,
};

typedef struct {
    AjPolicy *policy;
    AjLayer stage; /* the layer being loaded */
    AjLayer layer; /* the one that rules now go to */
    guint rule_count;
    GPtrArray *open_labels;  /* the chain of includes being read */
    GHashTable *read_labels; /* what this layer has read already */
} Loader;

static gboolean add_source(Loader *loader, const AjSource *source, GError **error);

void aj_policy_pick_winners(AjPolicy *policy, const GPtrArray *candidates)
{
    GHashTable *positions[AJ_SECTION_COUNT]; /* key → 1 + its index in the policy */

    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        positions[section] = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < candidates->len; i++) {
        AjRule *rule = candidates->pdata[i];
        GPtrArray *rules = policy->rules[rule->section];
        gpointer key = (gpointer)aj_rule_key(rule);
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions[rule->section], key));

        if (position == 0) {
            g_ptr_array_add(rules, rule);
            g_hash_table_insert(positions[rule->section], key, GUINT_TO_POINTER(rules->len));
        } else if (aj_rule_beats(rule, 0, rules->pdata[position - 1], 0)) {
            rules->pdata[position - 1] = rule;
        }
    }
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        g_hash_table_unref(positions[section]);
}

static AjSource *find_included(Loader *loader, const char *name, const AjSource *includer,
                               GError **error)
{
    g_autoptr(AjSource) source = aj_source_find(name, includer, loader->policy->context, error);

    if (source == NULL)
        return NULL;
    if (g_ptr_array_find_with_equal_func(loader->open_labels, source->label, g_str_equal, NULL))
        aj_fail(error, "including %s makes a cycle; remove one include", source->label);
    else if (loader->open_labels->len > MAX_INCLUDE_DEPTH)
        aj_fail(error, "includes go deeper than the limit of %d; flatten them", MAX_INCLUDE_DEPTH);
    else
        return g_steal_pointer(&source);
    return NULL;
}

/* A profile that a project includes goes in the profiles' layer, below config.ini. */
static gboolean add_for_project(Loader *loader, const AjSource *source, GError **error)
{
    loader->layer = AJ_LAYER_PROFILES;
    gboolean added = add_source(loader, source, error);
    loader->layer = AJ_LAYER_PROJECT;
    return added;
}

static gboolean is_of_project(const Loader *loader, const AjSource *source)
{
    return g_ptr_array_find(loader->policy->project_sources, source, NULL);
}

/* Takes `source`. Fails if it differs from the file that the user trusted a moment ago. */
static gboolean add_project_source(Loader *loader, AjSource *source, GError **error)
{
    const GPtrArray *trusted = loader->policy->context->trusted_sources;
    GPtrArray *sources = loader->policy->project_sources;
    const AjSource *expected =
        trusted != NULL && sources->len < trusted->len ? trusted->pdata[sources->len] : NULL;

    g_ptr_array_add(sources, source);
    if (trusted != NULL && (expected == NULL || strcmp(expected->path, source->path) != 0 ||
                            !g_string_equal(expected->text, source->text)))
        return aj_fail(error, "%s changed as it was read; look at it with agentjail trust",
                       source->path);
    return add_source(loader, source, error);
}

/* `origin` is the include line, or NULL for a profile that the command line names. */
static gboolean add_named(Loader *loader, const char *name, const AjSource *includer,
                          const AjOrigin *origin, GError **error)
{
    gboolean by_project = is_of_project(loader, includer);
    g_autoptr(AjSource) source = NULL;

    if (strcmp(name, "base") == 0 && loader->layer != AJ_LAYER_BASE)
        return TRUE;

    /* The variable's value could show in an error before the user has trusted the file. */
    if (by_project && strchr(name, '$') != NULL)
        aj_fail(error, "a project's include cannot have a variable; write the path out");
    else
        source = find_included(loader, name, includer, error);
    if (source == NULL && origin != NULL) {
        g_autofree char *place = aj_origin_format(origin);

        g_prefix_error(error, "%s: ", place);
    }
    if (source == NULL)
        return FALSE;

    if (!by_project || g_hash_table_contains(loader->read_labels, source->label))
        return add_source(loader, source, error);
    if (strchr(name, '/') == NULL)
        return add_for_project(loader, source, error);
    return add_project_source(loader, g_steal_pointer(&source), error);
}

/* A profile that config.ini or a project includes must not change what `agentjail PROFILE` runs. */
static gboolean is_kept(const Loader *loader, const AjRule *rule)
{
    if (rule->section != AJ_SECTION_PROFILE)
        return TRUE;
    return !aj_rule_is_setting(rule, AJ_SETTING_INCLUDE) &&
           (loader->stage <= AJ_LAYER_PROFILES || loader->stage == AJ_LAYER_OPTIONS ||
            loader->open_labels->len == 1);
}

/* A project's file could include a secret file of the user's, to get it quoted in an error. */
static void withhold_outside_text(const Loader *loader, const AjSource *source, GError **error)
{
    g_autofree char *real = is_of_project(loader, source) ? realpath(source->path, NULL) : NULL;

    if (real == NULL || aj_path_beneath(real, loader->policy->context->project) != NULL ||
        error == NULL)
        return;

    gint64 line = g_ascii_strtoll((*error)->message + strlen(source->label) + 1, NULL, 10);
    g_clear_error(error);
    aj_fail(error,
            "%s:%d: this is not a valid line of a profile; for more, run: agentjail explain "
            "--no-project-profile -p %s",
            source->label, (int)line, real);
}

/* Includes are read first, wherever they stand, so that the file's own lines beat theirs. */
static gboolean add_rules(Loader *loader, GPtrArray *rules, const AjSource *source, GError **error)
{
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (!aj_rule_is_setting(rule, AJ_SETTING_INCLUDE))
            continue;

        g_auto(GStrv) names = aj_setting_split(rule);
        for (char **name = names; *name != NULL; name++)
            if (!add_named(loader, *name, source, &rule->origin, error))
                return FALSE;
    }

    gboolean builtin = source != NULL && source->path == NULL;
    loader->rule_count += builtin ? 0 : rules->len;
    if (loader->rule_count > AJ_MAX_RULES)
        return aj_fail(error,
                       "%s: more than the limit of 10,000 rules in all; use globs and wildcards",
                       source != NULL ? source->label : "options");

    for (guint i = 0; i < rules->len; i++)
        if (is_kept(loader, rules->pdata[i]))
            g_ptr_array_add(loader->policy->loaded, rules->pdata[i]);
    g_ptr_array_extend_and_steal(loader->policy->owned, g_ptr_array_ref(rules));
    return TRUE;
}

static gboolean add_source(Loader *loader, const AjSource *source, GError **error)
{
    if (!g_hash_table_add(loader->read_labels, g_strdup(source->label)))
        return TRUE;

    g_autoptr(GPtrArray) rules =
        aj_read_profile(source->text->str, source->text->len, source->label, loader->layer,
                        loader->policy->context, error);
    if (rules == NULL) {
        withhold_outside_text(loader, source, error);
        return FALSE;
    }
    if (source->path != NULL && !is_of_project(loader, source))
        g_ptr_array_add(loader->policy->files, g_strdup(source->path));

    g_ptr_array_add(loader->open_labels, source->label);
    gboolean added = add_rules(loader, rules, source, error);
    g_ptr_array_remove_index(loader->open_labels, loader->open_labels->len - 1);
    return added;
}

static void begin_layer(Loader *loader, AjLayer layer)
{
    loader->stage = loader->layer = layer;
    g_hash_table_remove_all(loader->read_labels);
}

static gboolean add_config(Loader *loader, GError **error)
{
    g_autofree char *path =
        g_build_filename(loader->policy->context->config_home, "config.ini", NULL);
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(AjSource) source = aj_source_file(path, FALSE, &unreadable);

    if (source != NULL)
        return add_source(loader, source, error);
    if (g_error_matches(unreadable, AJ_ERROR, ENOENT))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&unreadable));
    return FALSE;
}

static gboolean add_project(Loader *loader, GError **error)
{
    const char *path = loader->policy->context->project_file;
    AjSource *source = path == NULL ? NULL : aj_source_file(path, FALSE, error);

    return source == NULL ? path == NULL : add_project_source(loader, source, error);
}

/* A damaged file grants nothing, and does not stop the run. */
static void add_kept(AjPolicy *policy, const char *path, AjLayer layer)
{
    AjKeptFile file = { path, layer, policy->context };
    g_autoptr(GError) problem = NULL;
    g_autoptr(AjSource) source = path == NULL ? NULL : aj_source_file(path, FALSE, &problem);
    GPtrArray *rules = source == NULL ? NULL : aj_kept_parse(&file, source->text, &problem);

    if (problem != NULL && problem->code != ENOENT)
        g_ptr_array_add(
            policy->problems,
            g_strdup_printf("your %s are ignored: %s",
                            layer == AJ_LAYER_ANSWERS ? "remembered answers" : "kept grants",
                            problem->message));
    if (rules == NULL)
        return;

    for (guint i = 0; i < rules->len; i++) {
        AjRule *rule = rules->pdata[i];

        g_ptr_array_add(layer == AJ_LAYER_ANSWERS ? policy->answers[rule->section] : policy->loaded,
                        rule);
    }
    g_ptr_array_extend_and_steal(policy->owned, rules);
}

static gboolean add_layers(Loader *loader, const char *const *profiles, GPtrArray *options,
                           GError **error)
{
    begin_layer(loader, AJ_LAYER_BASE);
    if (!add_named(loader, "base", NULL, NULL, error))
        return FALSE;

    begin_layer(loader, AJ_LAYER_PROFILES);
    for (; *profiles != NULL; profiles++)
        if (!add_named(loader, *profiles, NULL, NULL, error))
            return FALSE;

    begin_layer(loader, AJ_LAYER_CONFIG);
    if (!add_config(loader, error))
        return FALSE;

    begin_layer(loader, AJ_LAYER_PROJECT);
    if (!add_project(loader, error))
        return FALSE;

    add_kept(loader->policy, loader->policy->context->grants_file, AJ_LAYER_GRANTS);
    add_kept(loader->policy, loader->policy->context->common_answers_file, AJ_LAYER_ANSWERS);
    add_kept(loader->policy, loader->policy->context->answers_file, AJ_LAYER_ANSWERS);
    begin_layer(loader, AJ_LAYER_OPTIONS);
    return add_rules(loader, options, NULL, error);
}

AjPolicy *aj_policy_new(const AjContext *context)
{
    AjPolicy *policy = g_new(AjPolicy, 1);

    *policy = (AjPolicy){
        .context = context,
        .files = g_ptr_array_new_with_free_func(g_free),
        .project_sources = g_ptr_array_new_with_free_func((GDestroyNotify)aj_source_free),
        .problems = g_ptr_array_new_with_free_func(g_free),
        .loaded = g_ptr_array_new(),
        .granted = g_ptr_array_new(),
        .owned = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free),
    };
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++) {
        policy->rules[section] = g_ptr_array_new();
        policy->answers[section] = g_ptr_array_new();
    }
    return policy;
}

AjPolicy *aj_policy_load(const AjContext *context, const char *const *profiles, GPtrArray *options,
                         GError **error)
{
    g_autoptr(AjPolicy) policy = aj_policy_new(context);
    g_autoptr(GPtrArray) open_labels = g_ptr_array_new();
    g_autoptr(GHashTable) read_labels =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Loader loader = { .policy = policy, .open_labels = open_labels, .read_labels = read_labels };

    if (!add_layers(&loader, profiles, options, error))
        return NULL;
    aj_policy_pick_winners(policy, policy->loaded);
    return g_steal_pointer(&policy);
}

void aj_policy_add_rules(AjPolicy *policy, GPtrArray *rules)
{
    g_ptr_array_extend(policy->loaded, rules, NULL, NULL);
    g_ptr_array_extend_and_steal(policy->owned, rules);
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        g_ptr_array_set_size(policy->rules[section], 0);
    aj_policy_pick_winners(policy, policy->loaded);
}

void aj_policy_free(AjPolicy *policy)
{
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++) {
        g_ptr_array_unref(policy->rules[section]);
        g_ptr_array_unref(policy->answers[section]);
    }
    g_ptr_array_unref(policy->files);
    g_ptr_array_unref(policy->project_sources);
    g_ptr_array_unref(policy->problems);
    g_ptr_array_unref(policy->loaded);
    g_ptr_array_unref(policy->granted);
    g_ptr_array_unref(policy->owned);
    g_free(policy);
}

const AjRule *aj_policy_setting(const AjPolicy *policy, AjSetting setting)
{
    return aj_rules_find_setting(policy->rules[aj_setting_section(setting)], setting);
}

gint64 aj_policy_number(const AjPolicy *policy, AjSetting setting)
{
    const AjRule *rule = aj_policy_setting(policy, setting);

    g_assert(rule != NULL);
    return rule->number;
}

GStrv aj_setting_split(const AjRule *rule)
{
    return aj_line_split_list(rule == NULL ? "" : rule->value);
}

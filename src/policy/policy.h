/* All the rules of a run, after layering. Nothing here enforces them. */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"
#include "policy/settings.h"

typedef struct {
    const AjContext *context;
    /* For each section, the winning rule of each subject, in the order of first mention. */
    GPtrArray *rules[AJ_SECTION_COUNT];
    /* The absolute paths of the files that were read, but for those in `project_sources`. */
    GPtrArray *files;
    /* The project's file and the files that it includes (AjSource): what must be trusted. */
    GPtrArray *project_sources;
    GPtrArray *answers[AJ_SECTION_COUNT];
    /* Why the remembered answers or the kept grants are ignored. */
    GPtrArray *problems;

    /* All rules in order, the beaten ones too, since a revoke brings those back. */
    GPtrArray *loaded;
    GPtrArray *granted; /* since the start */
    GPtrArray *owned;   /* frees the rules; the policies of one run share it */
} AjPolicy;

/*
 * Reads these layers, lowest first: base, `profiles` (names or files), config.ini, the project's
 * file, the kept grants and `options`. Takes the rules in `options`.
 */
AjPolicy *aj_policy_load(const AjContext *context, const char *const *profiles, GPtrArray *options,
                         GError **error);
/* Adds rules as if they had come last in `options`. Takes the array. */
void aj_policy_add_rules(AjPolicy *policy, GPtrArray *rules);
/* An empty policy. */
AjPolicy *aj_policy_new(const AjContext *context);
void aj_policy_free(AjPolicy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjPolicy, aj_policy_free)

/* Fills in the empty `rules` of the policy from `candidates`, which are in order. */
void aj_policy_pick_winners(AjPolicy *policy, const GPtrArray *candidates);

/* Returns NULL only for an unset [profile] key. The base profile sets all other settings. */
const AjRule *aj_policy_setting(const AjPolicy *policy, AjSetting setting);
gint64 aj_policy_number(const AjPolicy *policy, AjSetting setting);

/* The items of a setting that is a list with commas; empty if it is not set. */
GStrv aj_setting_split(const AjRule *rule);

/* Finds the files that hold secrets by their names, in the project and in granted checkouts. */
#pragma once

#include "policy/policy.h"

typedef struct AjNameRules AjNameRules;

typedef struct {
    char *path;
    const AjRule *rule;
    gboolean is_closed; /* a directory that cannot be listed, and so may hold such files */
} AjSecretFile;

/* Whether it is a `redact` rule, or a built-in `hide` rule, for one name anywhere in the project.
 */
gboolean aj_rule_is_by_name(const AjRule *rule, const AjPolicy *policy);

/* Returns NULL if the policy has no such rule. */
AjNameRules *aj_name_rules_new(const AjPolicy *policy);
void aj_name_rules_free(AjNameRules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjNameRules, aj_name_rules_free)

/* Makes the rules hold in a real directory too, besides the project. It borrows the path. */
void aj_name_rules_extend(AjNameRules *rules, const char *directory);

/* Whether secrets-skip has this name of a file or directory. */
gboolean aj_name_rules_skip(const AjNameRules *rules, const char *name);

/* Whether a real directory is searched. */
gboolean aj_name_rules_hold_in(const AjNameRules *rules, const char *directory);

/* Returns the rule for an entry of a directory, or NULL. */
const AjRule *aj_name_rules_match(const AjNameRules *rules, const char *directory,
                                  const char *name);

/* The same for a file anywhere, by its name alone. */
const AjRule *aj_name_rules_match_name(const AjNameRules *rules, const char *name);

/*
 * Returns an AjSecretFile for each match, and for each other name that a match has as a hard link.
 * It searches the directories in the set `tops` where the rules hold. Adds the path of each .git
 * directory to `repositories`.
 */
GArray *aj_name_rules_search(const AjNameRules *rules, GHashTable *tops, GPtrArray *repositories,
                             GError **error);

/* Returns the nearest checkout above a real path, or NULL. From `project`, it does not go above. */
char *aj_find_checkout(const char *path, const char *project);

/* Maps those real `paths` that their nearest checkout tracks to their blobs' ids. */
GHashTable *aj_find_tracked(const GPtrArray *paths, const char *project);

/* Whether a file is in `tracked`, and is not a changed one that holds a service's key. */
gboolean aj_is_left_to_git(GHashTable *tracked, const char *path, const AjRule *rule);

/*
 * Whether a file holds a key with a well-known prefix, such as "sk-", that is not in `known`. Also
 * TRUE if it is too large to scan.
 */
gboolean aj_holds_issued_key(const char *path, const char *known);

/* Whether a file holds certificates or public keys in PEM form, and no private key. */
gboolean aj_is_public_pem(const char *path);

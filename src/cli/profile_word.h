/* The PROFILE of a run's command line, and the mistakes that people make around it. */
#pragma once

#include "cli/options.h"
#include "policy/policy.h"

/*
 * Returns the name of the profile that `word` stands for. If there is none, the error says what
 * the user may have meant. In all of these, `word` has been read already.
 */
const char *aj_profile_word_resolve(const char *word, const AjArguments *arguments,
                                    const AjContext *context, GError **error);

/* The other name that a profile answers to, or NULL. */
char *aj_profile_word_alias(const char *profile, const AjContext *context);

/* Fails if the loaded profile has no command, or would not run what the user has typed. */
gboolean aj_profile_word_check_command(const char *word, const char *profile,
                                       const AjArguments *arguments, const AjPolicy *policy,
                                       GError **error);

/* Returns a hint if `arguments` hold an option of agentjail's, and NULL otherwise. */
char *aj_profile_word_hint_at_options(const char *word, const AjArguments *arguments,
                                      const AjPolicy *policy);

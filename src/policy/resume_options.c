#include "policy/resume_options.h"

#include "common/error.h"
#include "common/text.h"

gboolean aj_resume_options_check(const AjRule *setting, GError **error)
{
    g_auto(GStrv) entries = aj_setting_split(setting);

    for (char **entry = entries; *entry != NULL; entry++)
        if (!aj_text_matches("[-\\w]+ (ID|LATEST|ID-OR-LATEST|UNATTENDED)", *entry))
            return aj_fail(error,
                           "'%.80s' is not an option and its kind; write it as in --resume ID "
                           "(the kinds are ID, LATEST, ID-OR-LATEST and UNATTENDED)",
                           *entry);
    return TRUE;
}

/* Short options may be joined, as in -pc. */
static gboolean is_given(const char *word, const char *name)
{
    gsize length = strlen(name);

    if (length == 2 && *name == '-' && aj_text_matches("-[a-zA-Z]{2,3}", word))
        return strchr(word + 1, name[1]) != NULL;
    return strncmp(word, name, length) == 0 &&
           (word[length] == '\0' || (word[length] == '=' && *name == '-'));
}

/* A subcommand may have options of its own before the id. */
static const char *find_id(char **words)
{
    if (strchr(*words, '=') != NULL)
        return strchr(*words, '=') + 1;
    if (words[1] != NULL && *words[1] != '-')
        return words[1];
    for (char **word = words; **words != '-' && *word != NULL; word++)
        if (g_uuid_string_is_valid(*word))
            return *word;
    return NULL;
}

static void apply(AjResumeOptions *resume, const char *kind, char **words)
{
    if (strcmp(kind, "UNATTENDED") == 0) {
        resume->is_unattended = TRUE;
        return;
    }
    resume->option = *words;
    if (strcmp(kind, "LATEST") == 0) {
        resume->latest_option = *words;
    } else {
        resume->id_option = *words;
        resume->id = find_id(words);
    }
    resume->wants_latest |=
        strcmp(kind, "LATEST") == 0 || (strcmp(kind, "ID-OR-LATEST") == 0 &&
                                        (resume->id == NULL || strcmp(resume->id, "latest") == 0));
}

AjResumeOptions aj_resume_options_read(const AjPolicy *policy, char **arguments)
{
    g_auto(GStrv) entries = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_RESUME_OPTIONS));
    AjResumeOptions resume = { 0 };

    for (char **words = arguments; *words != NULL && strcmp(*words, "--") != 0; words++)
        for (char **entry = entries; *entry != NULL; entry++) {
            g_auto(GStrv) parts = g_strsplit(*entry, " ", 2);

            if (is_given(*words, parts[0]))
                apply(&resume, parts[1], words);
        }
    if (resume.wants_latest)
        resume.id = NULL;
    return resume;
}

GStrv aj_resume_options_name_latest(const AjResumeOptions *resume, char **command, const char *id)
{
    if (resume->latest_option == NULL || resume->id_option == NULL || *resume->id_option == '-')
        return NULL;

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (; *command != NULL; command++) {
        if (*command != resume->latest_option)
            g_strv_builder_add(builder, *command);
        if (*command == resume->id_option)
            g_strv_builder_add(builder, id);
    }
    return g_strv_builder_end(builder);
}

char *aj_resume_options_first(const AjPolicy *policy)
{
    g_auto(GStrv) entries = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_RESUME_OPTIONS));

    return *entries == NULL ? NULL : g_strndup(*entries, strcspn(*entries, " "));
}

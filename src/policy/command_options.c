#include "policy/command_options.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/expand.h"

/* One option in the arguments, with one of its values. Everything is borrowed. */
typedef struct {
    const char *entry; /* the setting's item, such as "--add-dir DIR" */
    const char *value;
} Given;

gboolean aj_command_options_check(const AjRule *setting, GError **error)
{
    g_auto(GStrv) entries = aj_setting_split(setting);

    for (char **entry = entries; *entry != NULL; entry++)
        if (!aj_text_matches("(-\\w|--\\w[\\w-]*) ((DIR|FILE)(\\.\\.\\.)?|LIST|CWD|TEXT)", *entry))
            return aj_fail(error,
                           "'%.80s' is not an option and its kind; write it as in --add-dir DIR "
                           "(the kinds are DIR, DIR..., LIST, CWD, FILE, FILE... and TEXT)",
                           *entry);
    return TRUE;
}

static gboolean is_kind(const char *entry, const char *kind)
{
    return strcmp(strchr(entry, ' ') + 1, kind) == 0;
}

/* Returns the entry for this word, or NULL. *attached gets the value in --name=VALUE or -nVALUE. */
static const char *find_entry(char **entries, const char *word, const char **attached)
{
    for (; *entries != NULL; entries++) {
        gsize length = strcspn(*entries, " ");

        if (strncmp(word, *entries, length) != 0)
            continue;

        const char *rest = word + length;
        if (*rest == '\0' || *rest == '=' || length == 2) {
            *attached = *rest == '\0' ? NULL : rest + (*rest == '=');
            return *entries;
        }
    }
    return NULL;
}

/* Adds the words that no entry accounts for to `others`, unless that is NULL. */
static GArray *find_given(char **entries, char **words, GPtrArray *others)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(Given));

    while (*words != NULL && strcmp(*words, "--") != 0) {
        Given given = { 0 };

        given.entry = find_entry(entries, *words++, &given.value);
        if (given.entry == NULL && others != NULL)
            g_ptr_array_add(others, words[-1]);
        if (given.entry == NULL)
            continue;

        gboolean takes_more = given.value == NULL && g_str_has_suffix(given.entry, "...");
        if (given.value == NULL && *words != NULL)
            given.value = *words++;
        if (given.value != NULL)
            g_array_append_val(found, given);
        while (takes_more && *words != NULL && **words != '-') {
            given.value = *words++;
            g_array_append_val(found, given);
        }
    }
    return found;
}

/* The command takes the value literally, so no wildcard or variable in it may widen the grant. */
static char *resolve(const char *value, const char *base, const AjContext *context)
{
    gboolean is_in_home = strcmp(value, "~") == 0 || g_str_has_prefix(value, "~/");
    g_autofree char *path = g_strconcat(is_in_home ? context->home : "", value + is_in_home, NULL);

    return g_canonicalize_filename(path, base);
}

static gboolean add_rule(GPtrArray *rules, const char *entry, const char *value, const char *base,
                         const AjContext *context, GError **error)
{
    g_autofree char *label = g_strdup_printf("%.*s %s", (int)strcspn(entry, " "), entry, value);
    g_autofree char *path = resolve(value, base, context);

    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        return aj_fail(error, "%.200s: there is no such directory; check the path%s", label,
                       is_kind(entry, "DIR...") ? ", or if this is the prompt, put -- before it"
                                                : "");

    AjRule *rule = g_new(AjRule, 1);
    *rule = (AjRule){
        .section = AJ_SECTION_FILESYSTEM,
        .subject = aj_glob_escape(path),
        .verdict = AJ_VERDICT_WRITE,
        .origin = { g_intern_string(label), 0, AJ_LAYER_OPTIONS },
    };
    g_ptr_array_add(rules, rule);
    return TRUE;
}

static char *find_base(const GArray *found, const AjContext *context)
{
    const char *base = ".";

    for (guint i = 0; i < found->len; i++)
        if (is_kind(g_array_index(found, Given, i).entry, "CWD"))
            base = g_array_index(found, Given, i).value;
    return resolve(base, context->directory, context);
}

gboolean aj_command_options_grant(AjPolicy *policy, char **arguments, GError **error)
{
    g_auto(GStrv) entries = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_COMMAND_OPTIONS));
    g_autoptr(GArray) found = find_given(entries, arguments, NULL);
    g_autofree char *base = find_base(found, policy->context);
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free);

    for (guint i = 0; i < found->len; i++) {
        const Given *given = &g_array_index(found, Given, i);
        gboolean is_list = is_kind(given->entry, "LIST");

        if (!is_list && strstr(given->entry, " DIR") == NULL)
            continue;

        g_auto(GStrv) values = g_strsplit(given->value, ",", is_list ? -1 : 1);
        for (char **value = values; *value != NULL; value++)
            if (*(is_list ? g_strstrip(*value) : *value) != '\0' &&
                !add_rule(rules, given->entry, *value, base, policy->context, error))
                return FALSE;
    }
    if (rules->len > 0)
        aj_policy_add_rules(policy, g_steal_pointer(&rules));
    return TRUE;
}

GPtrArray *aj_command_options_list_files(const AjPolicy *policy, char **arguments)
{
    g_auto(GStrv) entries = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_COMMAND_OPTIONS));
    g_autoptr(GArray) found = find_given(entries, arguments, NULL);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < found->len; i++) {
        const Given *given = &g_array_index(found, Given, i);

        /* Such an option also takes the settings themselves. */
        if (strstr(given->entry, " FILE") != NULL && *given->value != '{')
            g_ptr_array_add(paths,
                            resolve(given->value, policy->context->directory, policy->context));
    }
    return paths;
}

GPtrArray *aj_command_options_list_others(const AjPolicy *policy, char **arguments)
{
    g_auto(GStrv) entries = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_COMMAND_OPTIONS));
    GPtrArray *others = g_ptr_array_new();

    g_array_unref(find_given(entries, arguments, others));
    return others;
}

#include "policy/describe.h"

#include "common/path.h"
#include "common/text.h"
#include "policy/clipboard.h"
#include "policy/decode.h"
#include "policy/line.h"
#include "policy/policy.h"
#include "policy/reader.h"
#include "policy/signing.h"

/* A row matches a setting's key and value, or a rule's verdict. The subject goes in its text. */
static const struct {
    AjSection section;
    const char *said;
    const char *before;
    const char *after;
} phrases[] = {
    { AJ_SECTION_FILESYSTEM, "read", "can read ", "" },
    { AJ_SECTION_FILESYSTEM, "write", "can read and change ", "" },
    { AJ_SECTION_FILESYSTEM, "hide", "cannot see ", "" },
    { AJ_SECTION_FILESYSTEM, "protect", "can read, but not change, ", "" },
    { AJ_SECTION_FILESYSTEM, "copy", "can read a copy of ", "" },
    { AJ_SECTION_FILESYSTEM, "redact", "can read, with placeholders for its secrets, ", "" },
    { AJ_SECTION_FILESYSTEM, "private", "gets a private ", "" },
    { AJ_SECTION_FILESYSTEM, "login", "can use the logins in ", "" },
    { AJ_SECTION_FILESYSTEM, "sync", "can read and replace ", "" },
    { AJ_SECTION_FILESYSTEM, "watch", "has its changes to ", " reported" },
    { AJ_SECTION_NETWORK, "allow", "can connect to ", "" },
    { AJ_SECTION_NETWORK, "allow private", "can connect to ",
      ", even inside your private network" },
    { AJ_SECTION_NETWORK, "ask", "must ask before it connects to ", "" },
    { AJ_SECTION_NETWORK, "deny", "cannot connect to ", "" },
    { AJ_SECTION_ENVIRONMENT, "pass", "gets the value of your variable ", "" },
    { AJ_SECTION_ENVIRONMENT, "drop", "does not get your variable ", "" },
    { AJ_SECTION_COMMANDS, "allow", "can run '", "' without asking" },
    { AJ_SECTION_COMMANDS, "ask", "must ask before it runs '", "'" },
    { AJ_SECTION_COMMANDS, "deny", "cannot run '", "'" },
    { AJ_SECTION_HTTP, "allow", "can send the request ", " without asking" },
    { AJ_SECTION_HTTP, "ask", "must ask before it sends the request ", "" },
    { AJ_SECTION_HTTP, "deny", "cannot send the request ", "" },
    { AJ_SECTION_PORTS, "publish", "can serve on port ", " of this machine's loopback" },
    { AJ_SECTION_PORTS, "ask", "raises a question when it listens on port ", "" },
    { AJ_SECTION_PORTS, "deny", "raises no question when it listens on port ", "" },
    { AJ_SECTION_SERVICES, "allow", "can open links in your ", " without asking" },
    { AJ_SECTION_SERVICES, "ask", "must ask before it opens links in your ", "" },
    { AJ_SECTION_SERVICES, "deny", "cannot open links in your ", "" },
    { AJ_SECTION_SYSCALLS, "allow", "can use the system calls of ", "" },
    { AJ_SECTION_SYSCALLS, "deny", "cannot use the system calls of ", "" },
    { AJ_SECTION_JAIL, "host", "can reach your whole ",
      ", unfiltered, and all that listens on this machine" },
    { AJ_SECTION_JAIL, "persistent", "keeps its ", " between runs" },
};

/* The setting's value follows the text. */
static const struct {
    AjSetting setting;
    const char *text;
} setting_phrases[] = {
    { AJ_SETTING_COMMAND_OPTIONS, "can change the directories that you give to these options: " },
    { AJ_SETTING_PROJECT_MEMORY, "can read, with placeholders for their secrets, the files: " },
    { AJ_SETTING_CONVERSATIONS, "can resume one of the conversations in: " },
    { AJ_SETTING_CONVERSATION_MEMBERS,
      "may be given another project's conversation, since it tells them apart by: " },
    { AJ_SETTING_RESUME_OPTIONS, "brings in one of your conversations when its command has: " },
    { AJ_SETTING_ASK_ONCE, "has your answer kept for all projects, for the hosts: " },
    { AJ_SETTING_CACHES,
      "shares with the jails of other worktrees only these parts of its home: " },
    { AJ_SETTING_SETUP_FILES, "can read these files, and reach the files and servers they name: " },
    { AJ_SETTING_SETUP_COMMANDS, "can read what your agent's settings run under these keys: " },
    { AJ_SETTING_SETUP_PATHS, "can read what your agent's settings name under these keys: " },
    { AJ_SETTING_SETUP_SERVERS, "is allowed the URLs in your agent's settings under these keys: " },
    { AJ_SETTING_SETUP_PACKAGES, "can read the files around a hook or server that lies beside: " },
    { AJ_SETTING_USER_FILES, "can read these files and directories of yours: " },
    { AJ_SETTING_INSTALLATION_PARTS, "can read these paths from each installation on your PATH: " },
    { AJ_SETTING_INSTALLATION_SECRETS,
      "can read the secrets in the installations on your PATH, except those in: " },
    { AJ_SETTING_TOOL_DIRECTORIES, "can read what looks like an installation on your PATH in: " },
    { AJ_SETTING_LINK_DIRECTORIES, "can read the system's files that the links here lead to: " },
    { AJ_SETTING_CHECKPOINTS_BEFORE, "takes a checkpoint before only these commands: " },
    { AJ_SETTING_CHECKPOINTS_EVERY, "takes checkpoints at this interval: " },
    { AJ_SETTING_CHECKPOINTS_SKIP, "can destroy, with no undo, ignored directories named: " },
    { AJ_SETTING_CHECKPOINTS_SIZE, "loses its oldest checkpoints when they take more than: " },
};

static char *find_description(const char *name, const AjSource *includer, const AjContext *context)
{
    g_autoptr(AjSource) source = aj_source_find(name, includer, context, NULL);
    g_autoptr(GPtrArray) rules =
        source == NULL ? NULL
                       : aj_read_profile(source->text->str, source->text->len, source->label,
                                         AJ_LAYER_PROJECT, context, NULL);
    const AjRule *description =
        rules == NULL ? NULL : aj_rules_find_setting(rules, AJ_SETTING_DESCRIPTION);

    return g_strdup(description == NULL ? "no description" : description->value);
}

static char *describe_secret(const AjRule *rule)
{
    return g_strdup_printf("can send your secret %s to %s", rule->subject, rule->value);
}

/* An included profile may send secrets to hosts that its description does not mention. */
static void describe_secrets(const char *name, const AjContext *context, GPtrArray *sentences)
{
    g_autoptr(GPtrArray) no_options = g_ptr_array_new();
    AjContext alone = *context;

    alone.project_file = alone.answers_file = alone.grants_file = alone.common_answers_file = NULL;
    g_autoptr(AjPolicy) policy =
        aj_policy_load(&alone, (const char *const[]){ name, NULL }, no_options, NULL);

    for (guint i = 0; policy != NULL && i < policy->rules[AJ_SECTION_SECRETS]->len; i++) {
        const AjRule *rule = policy->rules[AJ_SECTION_SECRETS]->pdata[i];

        if (rule->origin.layer == AJ_LAYER_PROFILES)
            g_ptr_array_add(sentences, describe_secret(rule));
    }
}

/* An included file needs no sentence here, since its own lines are described. */
static void describe_includes(const char *value, const AjSource *source, const AjContext *context,
                              GPtrArray *sentences)
{
    g_auto(GStrv) names = aj_line_split_list(value);

    for (char **name = names; *name != NULL; name++) {
        if (strchr(*name, '/') != NULL)
            continue;

        g_autofree char *description = find_description(*name, source, context);
        g_ptr_array_add(sentences, g_strdup_printf("gets all that the profile '%s' grants (%s)",
                                                   *name, description));
        describe_secrets(*name, context, sentences);
    }
}

static char *phrase_rule(AjSection section, const char *subject, const char *value)
{
    g_autofree char *said = aj_line_normalize_words(value);

    if (section == AJ_SECTION_ENVIRONMENT && strcmp(said, "pass") == 0 &&
        strchr(subject, '*') != NULL)
        return g_strdup_printf("gets all your variables that match %s, secrets included", subject);

    for (gsize i = 0; i < G_N_ELEMENTS(phrases); i++)
        if (phrases[i].section == section && strcmp(phrases[i].said, said) == 0)
            return g_strconcat(phrases[i].before, subject, phrases[i].after, NULL);

    if (section == AJ_SECTION_ENVIRONMENT)
        return g_strdup_printf("gets the variable %s, %s", subject, value);
    if (section == AJ_SECTION_PROFILE && g_ascii_strcasecmp(subject, "command") == 0)
        return g_strdup_printf("runs this in place of a profile's own command: %s", value);
    if (section == AJ_SECTION_PROFILE && g_ascii_strcasecmp(subject, "search-path") == 0)
        return g_strdup_printf("can read its command if that lies in: %s", value);
    return g_strdup_printf("has %s.%s = %s", aj_section_name(section), subject, value);
}

/* A host is shown in canonical form, since a URL can be written to look like another. */
static char *describe_rule(AjSection section, const AjLine *line, const char *value,
                           const AjContext *context)
{
    static const AjOrigin origin = { "", 1, AJ_LAYER_PROJECT };
    g_autoptr(AjRule) rule = NULL;

    aj_read_rule(section, line->subject, line->value, &origin, context, &rule, NULL);
    if (rule != NULL && aj_rule_is_setting(rule, AJ_SETTING_CHECKPOINTS))
        return g_strdup(rule->number == AJ_CHECKPOINTS_ON
                            ? "takes checkpoints, so that its changes can be undone"
                            : "takes no checkpoints, so its changes cannot be undone");
    if (rule != NULL && aj_rule_is_setting(rule, AJ_SETTING_DERIVE_GRANTS))
        return g_strconcat(rule->number != 0 ? "gets" : "does not get",
                           " what your own set-up leads to: programs, hooks and settings", NULL);
    for (gsize i = 0; rule != NULL && i < G_N_ELEMENTS(setting_phrases); i++)
        if (aj_rule_is_setting(rule, setting_phrases[i].setting))
            return g_strconcat(setting_phrases[i].text, value, NULL);
    if (section == AJ_SECTION_SECRETS && rule != NULL)
        return describe_secret(rule);
    if (section == AJ_SECTION_HTTP && rule != NULL)
        return phrase_rule(section, rule->subject, value);
    if (section == AJ_SECTION_SERVICES && rule != NULL && aj_signing_is_subject(rule->subject))
        return aj_signing_describe(rule);
    if (section == AJ_SECTION_SERVICES && rule != NULL &&
        strcmp(rule->subject, AJ_CLIPBOARD_SERVICE) == 0)
        return g_strdup(
            rule->verdict == AJ_VERDICT_ALLOW
                ? "can use your clipboard: it reads what you copy, without asking"
            : rule->verdict == AJ_VERDICT_ASK
                ? "must ask before it reads your clipboard, unless you press the paste key"
                : "cannot read your clipboard");
    if (section == AJ_SECTION_NETWORK && strchr(line->subject, '$') == NULL && rule != NULL)
        return phrase_rule(section, strcmp(rule->subject, "*") == 0 ? "any host" : rule->subject,
                           value);

    g_autofree char *sentence = phrase_rule(section, line->subject, value);
    if (rule == NULL)
        return g_strconcat(sentence, ", where its variable is set (here it is not)", NULL);
    if (strchr(line->subject, '$') == NULL)
        return g_steal_pointer(&sentence);

    /* The sentence is stored as UTF-8, which a variable's value need not be. */
    g_autofree char *here = g_utf8_make_valid(rule->subject, -1);
    return g_strdup_printf("%s (here, %s)", sentence, here);
}

void aj_describe_source(const AjSource *source, const AjContext *context, GPtrArray *sentences)
{
    g_auto(GStrv) lines = aj_decode_lines(source->text->str, source->text->len, NULL);
    AjSection section = AJ_SECTION_PROFILE;

    for (char **text = lines; text != NULL && *text != NULL; text++) {
        g_auto(AjLine) line = { 0 };

        if (aj_line_parse(*text, &line, NULL) && line.section != NULL)
            aj_section_parse(line.section, &section, NULL);
        if (line.subject == NULL)
            continue;

        g_autofree char *value = aj_line_unquote(line.value);
        gboolean in_profile = section == AJ_SECTION_PROFILE;
        if (in_profile && g_ascii_strcasecmp(line.subject, "include") == 0)
            describe_includes(value, source, context, sentences);
        else if (!in_profile || g_ascii_strcasecmp(line.subject, "description") != 0)
            g_ptr_array_add(sentences, describe_rule(section, &line, value, context));
    }
}

/* Where the jail could write otherwise, a rule that lets it read is a restriction. */
static gboolean may_be_writable(const char *path, GStrv sentences)
{
    static const char writes[] = "can read and change ";

    for (; *sentences != NULL; sentences++)
        if (g_str_has_prefix(*sentences, writes) &&
            aj_path_beneath(path, *sentences + strlen(writes)) != NULL)
            return TRUE;
    return !aj_text_matches("(~|/|\\.\\./).*", path);
}

static gboolean only_grants(const char *sentence, GStrv others)
{
    if (aj_text_matches("(can (read and change|connect|run|send|serve|open|use|sign|reach)|keeps "
                        "its|gets (the value|the variable|all your))\\b.*",
                        sentence))
        return TRUE;
    return g_str_has_prefix(sentence, "can read ") &&
           !may_be_writable(sentence + strlen("can read "), others);
}

gboolean aj_describe_may_grant_more(GStrv now, GStrv before)
{
    for (char **each = now; *each != NULL; each++)
        if (!g_strv_contains((const char *const *)before, *each) &&
            !aj_text_matches("(cannot|does not get|has its changes) .*|gets the variable [^$]*",
                             *each))
            return TRUE;
    for (char **each = before; *each != NULL; each++)
        if (!g_strv_contains((const char *const *)now, *each) && !only_grants(*each, now))
            return TRUE;
    return FALSE;
}

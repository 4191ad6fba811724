/* Stores a view as a flat sequence of strings and numbers, for `why` and `explain` in a jail. */
#include <unistd.h>

#include "cli/view.h"
#include "common/bytes.h"
#include "common/error.h"

typedef struct {
    GString *out;
    GHashTable *numbers; /* each rule written so far → its number, from 1 */
} Writer;

typedef struct {
    AjBytes rest;
    GPtrArray *rules; /* by number */
    GPtrArray *owner;
} Reader;

static void put_number(Writer *writer, gint64 number)
{
    g_string_append_len(writer->out, (const char *)&number, sizeof number);
}

static gint64 take_number(Reader *reader)
{
    gint64 number = 0;
    AjBytes bytes = aj_bytes_take(&reader->rest, sizeof number);

    memcpy(&number, bytes.data, bytes.length);
    return number;
}

/* Reads a number that will index a table, and so must not exceed `most`. */
static guint take_up_to(Reader *reader, guint most)
{
    guint64 number = take_number(reader);

    reader->rest.failed |= number > most;
    return number > most ? 0 : number;
}

static void put_text(Writer *writer, const char *text)
{
    g_string_append_c(writer->out, text != NULL);
    if (text != NULL)
        g_string_append_len(writer->out, text, (gssize)strlen(text) + 1);
}

static const char *take_text(Reader *reader)
{
    if (aj_bytes_take_number(&reader->rest, 1) == 0)
        return NULL;

    const char *text = (const char *)reader->rest.data;
    return aj_bytes_take(&reader->rest, strnlen(text, reader->rest.length) + 1).failed ? NULL
                                                                                       : text;
}

static const char *take_needed_text(Reader *reader)
{
    const char *text = take_text(reader);

    reader->rest.failed |= text == NULL;
    return text != NULL ? text : "";
}

static void put_rules(Writer *writer, const GPtrArray *rules)
{
    put_number(writer, rules->len);
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        g_hash_table_insert(writer->numbers, (gpointer)rule,
                            GUINT_TO_POINTER(g_hash_table_size(writer->numbers) + 1));
        put_number(writer, rule->section);
        put_text(writer, rule->subject);
        put_number(writer, rule->verdict);
        put_text(writer, rule->value);
        put_number(writer, rule->number);
        put_text(writer, rule->origin.file);
        put_number(writer, rule->origin.line);
        put_number(writer, rule->origin.layer);
        put_number(writer, rule->overrides);
    }
}

static void take_rules(Reader *reader, GPtrArray *rules)
{
    for (gint64 left = take_number(reader); left > 0 && !reader->rest.failed; left--) {
        AjRule *rule = g_new0(AjRule, 1);

        rule->section = take_up_to(reader, AJ_SECTION_COUNT - 1);
        rule->subject = g_strdup(take_needed_text(reader));
        rule->verdict = take_up_to(reader, AJ_VERDICT_PASS);

        gboolean has_value = rule->verdict == AJ_VERDICT_NONE || rule->verdict == AJ_VERDICT_SET;
        rule->value = g_strdup(has_value ? take_needed_text(reader) : take_text(reader));
        rule->number = take_number(reader);
        rule->origin.file = take_needed_text(reader);
        rule->origin.line = take_number(reader);
        rule->origin.layer = take_up_to(reader, AJ_LAYER_ANSWERS);
        rule->overrides = take_number(reader) != 0;

        if (rule->section == AJ_SECTION_NETWORK)
            aj_destination_parse(rule->subject, FALSE, &rule->destination, NULL);
        if (rule->section == AJ_SECTION_COMMANDS)
            rule->words = g_strsplit(rule->subject, " ", -1);
        g_ptr_array_add(rules, rule);
        g_ptr_array_add(reader->rules, rule);
        g_ptr_array_add(reader->owner, rule);
    }
}

static void put_secrets(Writer *writer, const GArray *secrets)
{
    for (guint i = 0; i < secrets->len; i++) {
        const AjViewSecret *secret = &g_array_index(secrets, AjViewSecret, i);

        put_text(writer, secret->name);
        put_text(writer, secret->hosts);
        put_text(writer, secret->command);
        put_text(writer, secret->file);
    }
    put_text(writer, NULL);
}

static GArray *take_secrets(Reader *reader)
{
    GArray *secrets = g_array_new(FALSE, FALSE, sizeof(AjViewSecret));

    for (AjViewSecret secret; (secret.name = take_text(reader)) != NULL;) {
        secret.hosts = take_text(reader);
        secret.command = take_text(reader);
        secret.file = take_text(reader);
        g_array_append_val(secrets, secret);
    }
    return secrets;
}

static void put_reach(gpointer path, gpointer value, gpointer data)
{
    const AjReach *reach = value;
    Writer *writer = data;

    put_text(writer, path);
    put_number(writer, reach->can_read);
    put_number(writer, reach->can_write);
    put_number(writer, GPOINTER_TO_UINT(g_hash_table_lookup(writer->numbers, reach->rule)));
    put_text(writer, reach->note);
}

static void take_reach(Reader *reader, GHashTable *table)
{
    for (const char *path; (path = take_text(reader)) != NULL;) {
        AjReach *reach = g_new(AjReach, 1);

        reach->can_read = take_number(reader) != 0;
        reach->can_write = take_number(reader) != 0;
        reach->rule = reader->rules->pdata[take_up_to(reader, reader->rules->len - 1)];
        reach->note = take_text(reader);
        g_hash_table_insert(table, (gpointer)path, reach);
    }
}

GString *aj_view_write_copy(const AjView *view)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    Writer writer = { g_string_sized_new(32768), numbers };

    put_text(&writer, view->policy->context->home);
    put_text(&writer, view->policy->context->project);
    put_text(&writer, view->program);
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++)
        put_number(&writer, view->method[kind]);
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++) {
        put_rules(&writer, view->policy->rules[section]);
        put_rules(&writer, view->policy->answers[section]);
    }
    put_rules(&writer, view->implied);

    for (guint i = 0; i < view->warnings->len; i++)
        put_text(&writer, view->warnings->pdata[i]);
    put_text(&writer, NULL);
    g_hash_table_foreach(view->reach, put_reach, &writer);
    put_text(&writer, NULL);
    put_secrets(&writer, view->secrets);
    return writer.out;
}

AjView *aj_view_read_copy(GString *copy, GError **error)
{
    g_autoptr(GPtrArray) by_number = g_ptr_array_new();
    Reader reader = { { (const guint8 *)copy->str, copy->len, FALSE }, by_number, NULL };
    g_autoptr(AjView) view = g_new0(AjView, 1);

    g_ptr_array_add(by_number, NULL);
    view->copy = copy;
    view->context.home = take_needed_text(&reader);
    view->context.project = take_needed_text(&reader);
    view->context.environment = environ;
    view->context.uid = geteuid();
    view->program = take_text(&reader);
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++)
        view->method[kind] = take_up_to(&reader, AJ_METHOD_TMPFS);

    view->policy = view->own_policy = aj_policy_new(&view->context);
    reader.owner = view->own_policy->owned;
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++) {
        take_rules(&reader, view->own_policy->rules[section]);
        take_rules(&reader, view->own_policy->answers[section]);
    }
    view->implied = g_ptr_array_new();
    take_rules(&reader, view->implied);

    view->warnings = g_ptr_array_new();
    for (const char *warning; (warning = take_text(&reader)) != NULL;)
        g_ptr_array_add(view->warnings, (gpointer)warning);
    view->reach = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    take_reach(&reader, view->reach);
    view->secrets = take_secrets(&reader);
    if (!reader.rest.failed)
        return g_steal_pointer(&view);
    aj_fail(error, "the jail's copy of its policy is damaged; start the jail again");
    return NULL;
}

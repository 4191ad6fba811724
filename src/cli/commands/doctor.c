#include <stdio.h>
#include <sys/utsname.h>

#include "cli/commands.h"
#include "cli/probes.h"
#include "cli/table.h"
#include "common/json.h"
#include "config.h"

static gboolean report_probe(const AjProbe *probe, AjTable *table, GString *json)
{
    g_autoptr(GError) failure = NULL;
    g_autofree char *enforced = probe->try(&failure);
    gboolean present = enforced != NULL;
    const char *detail = present ? enforced : failure->message;

    if (table != NULL)
        aj_table_add(table, { present ? "ok" : "MISSING", present ? AJ_STYLE_GOOD : AJ_STYLE_BAD },
                     { probe->name, AJ_STYLE_STRONG }, AJ_PLAIN(detail));
    aj_json_open(json, NULL, '{');
    aj_json_string(json, "name", probe->name);
    aj_json_boolean(json, "present", present);
    aj_json_string(json, "detail", detail);
    aj_json_close(json, '}');
    return present;
}

static void describe_machine(GString *json)
{
    g_autofree char *system = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
    struct utsname kernel = { 0 };

    uname(&kernel);
    aj_json_string(json, "version", AJ_VERSION);
    aj_json_string(json, "system", system);
    aj_json_string(json, "kernel", kernel.release);
    aj_json_string(json, "architecture", kernel.machine);
}

int aj_cli_doctor(AjArguments *arguments, GError **error)
{
    g_autoptr(GString) json = g_string_new(NULL);
    g_auto(GStrv) notes = aj_probe_notes();
    AjTable *table = arguments->json ? NULL : aj_table_new();
    gboolean healthy = TRUE;

    (void)error;
    aj_json_open(json, NULL, '{');
    describe_machine(json);
    aj_json_open(json, "walls", '[');
    for (const AjProbe *probe = aj_probes; probe->name != NULL; probe++)
        healthy &= report_probe(probe, table, json);
    aj_json_close(json, ']');

    aj_json_open(json, "notes", '[');
    for (char **note = notes; *note != NULL; note++) {
        aj_json_string(json, NULL, *note);
        if (table != NULL)
            aj_table_add(table, { "note", AJ_STYLE_UNSURE }, AJ_PLAIN(""), AJ_PLAIN(*note));
    }
    aj_json_close(json, ']');
    aj_json_boolean(json, "ok", healthy);
    aj_json_close(json, '}');

    if (table != NULL) {
        aj_table_finish(table);
        aj_print_row({ healthy ? "Every wall can be built here."
                               : "A jail that needs what is MISSING will not start here.",
                       healthy ? AJ_STYLE_GOOD : AJ_STYLE_BAD });
    } else {
        puts(json->str);
    }
    return healthy ? 0 : 1;
}

/* The text of /etc/hosts. */
#include "fuzz.h"
#include "plan/hosts_file.h"

void fuzz(AjBytes input)
{
    g_autofree char *text =
        g_strndup(input.length > 0 ? (const char *)input.data : "", input.length);
    g_autofree char *longer = g_strconcat(text, "\n127.0.0.9 a.test", NULL);
    AjAddress address;

    /* The preferred family changes only which address is found. */
    require(aj_hosts_text_find(text, "a.test", FALSE, &address) ==
            aj_hosts_text_find(text, "a.test", TRUE, &address));

    /* No line keeps a later one from being read. */
    require(aj_hosts_text_find(longer, "a.test", FALSE, &address) && aj_address_is_v4(&address));
}

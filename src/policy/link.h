/* A URL that the jail wants opened in the host's browser. */
#pragma once

#include "policy/policy.h"

typedef struct {
    char *subject;         /* as in a rule: "browser HOST[:PORT] [localhost:PORT]" */
    char *site;            /* the subject without the callback */
    guint16 loopback_port; /* the port that the link leads to, at once or after a login, or 0 */
} AjBrowserLink;

/* Has agentjail-parse read the URL. Fails unless it is a plain http or https URL. */
gboolean aj_browser_link_parse(const char *url, AjBrowserLink *link, GError **error);
void aj_browser_link_clear(AjBrowserLink *link);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjBrowserLink, aj_browser_link_clear)

/* Whether a link can have the subject "browser `words`", spelled exactly so. */
gboolean aj_browser_link_is_subject(const char *words);

/*
 * Returns the rule for the link's subject, else for its site, else for the whole service. A rule
 * that allows a site does not apply to a link with a callback, which would open a port.
 */
const AjRule *aj_browser_link_judge(const AjPolicy *policy, const AjBrowserLink *link);

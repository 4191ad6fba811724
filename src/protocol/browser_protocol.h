/* In the jail, agentjail under the name xdg-open sends a URL, and gets back any objection. */
#pragma once

#define AJ_OPENER_DIRECTORY "/.agentjail-bin"
#define AJ_OPENER AJ_OPENER_DIRECTORY "/xdg-open"
#define AJ_BROWSER_SOCKET "/.agentjail-browser"

typedef struct {
    char text[8192];
} AjBrowserMessage;

/* The jail's xdg-open, which is agentjail itself, sends a URL. The reply is empty or a refusal. */
#pragma once

#define AJ_OPENER_DIRECTORY "/.agentjail-bin"
#define AJ_OPENER AJ_OPENER_DIRECTORY "/xdg-open"
#define AJ_BROWSER_SOCKET "/.agentjail-browser"

typedef struct {
    char text[8192];
} AjBrowserMessage;

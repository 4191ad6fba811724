/*
 * After the greeting, the supervisor sends agentjail-scope the name of a unit, with a socket that
 * is connected to the user's bus. The reply is empty, or says what went wrong.
 */
#pragma once

typedef struct {
    char text[512];
} AjScopeMessage;

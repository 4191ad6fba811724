/*
 * The supervisor sends agentjail-scope one message: the name of a unit, with a socket that it has
 * connected to the user's bus. The answer is empty, or says what went wrong.
 */
#pragma once

typedef struct {
    char text[512];
} AjScopeMessage;

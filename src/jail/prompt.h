/* Makes a jailed shell's prompt show that it is jailed. The scripts are in profiles/prompt. */
#pragma once

#include "jail/walls.h"

/* Where the jail finds the scripts. */
char *aj_prompt_directory(const AjLaunch *launch);

/* Writes the scripts beneath the jail's root or, without mounts, beneath its runtime directory. */
gboolean aj_prompt_place(AjWalls *walls, int parent, GError **error);

/* The text that goes before the prompt. */
char *aj_prompt_mark(const AjLaunch *launch);

/* If the command is an interactive shell that we know, changes it so that it shows the mark. */
void aj_prompt_apply(const char *directory, const char *mark, GStrv *command, GStrv *environment);

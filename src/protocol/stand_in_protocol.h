/*
 * A stand-in is a copy of agentjail-stand-in that is mounted over a program that rules name. It
 * connects to the supervisor, sends one request, gets one reply, and then executes the real
 * program. This file uses no library, since the stand-in has none.
 */
#pragma once

#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AJ_COMMANDS_SOCKET "/.agentjail-commands"
#define AJ_PROGRAMS_DIRECTORY "/.agentjail-programs"
/* Each covered program is also mounted here, under its whole path. */
#define AJ_REAL_PROGRAMS AJ_PROGRAMS_DIRECTORY "/real"
/*
 * The supervisor makes a link SHORTCUTS/REAL-PATH/KEY/NAME to the above once it knows that such a
 * command is of no concern, whatever its operands. A stand-in that finds one does not ask.
 */
#define AJ_SHORTCUTS AJ_PROGRAMS_DIRECTORY "/shortcuts"
/*
 * For a stand-in that cannot ask. It is a link, since reading one takes no descriptor. Its target
 * has lines: for each rule that can refuse, its program, its words without wildcards, and an empty
 * line. Another empty line ends the list.
 */
#define AJ_REFUSING_RULES AJ_PROGRAMS_DIRECTORY "/rules"
/*
 * Some git commands are sent to a link GIT_WRAPPER/REAL-PATH to agentjail: see cli/git_wrapper.h.
 * With UNWRAPPED appended, that path leads back to git's stand-in, under a name that meets no rule.
 */
#define AJ_GIT_WRAPPER AJ_PROGRAMS_DIRECTORY "/git-wrapper"
#define AJ_UNWRAPPED ".real"

/* Raise the number whenever anything in this file changes. */
#define AJ_STAND_IN_VERSION "agentjail stand-in 2"

enum {
    /* Arguments beyond this many bytes are not sent. */
    AJ_STAND_IN_MAX_ARGUMENTS = 128 * 1024,
    /* A reply is one of these bytes, and then a string. */
    AJ_STAND_IN_REFUSE = 'n', /* the line to print */
    /*
     * An O_PATH descriptor of the real program may come with it. The string is then a link that has
     * the command's name, and leads to /proc/self/fd/`descriptor`.
     */
    AJ_STAND_IN_RUN = 'y',
};

/* A part of the stand-in's file. It is found by its version, and filled in for each copy. */
typedef struct {
    char version[sizeof AJ_STAND_IN_VERSION];
    uint32_t file_size;
    char real[PATH_MAX]; /* the real program's path */
} AjStandInLabel;

/* Followed by strings that each end in NUL: the real program's path, the name, the arguments. */
typedef struct {
    char version[sizeof AJ_STAND_IN_VERSION];
    uint8_t is_cut_short;
    uint32_t descriptor; /* the number that the real program's descriptor will get */
} AjStandInRequest;

/* Writes a shortcut's KEY: "+", and then each option with a space after it. False if it cannot. */
static inline bool aj_shortcut_key(char *const *arguments, char key[NAME_MAX])
{
    size_t length = 0;

    key[length++] = '+';
    for (; *arguments != NULL; arguments++) {
        if (**arguments != '-')
            continue;
        for (const char *each = *arguments; *each != '\0'; each++) {
            if (*each == '/' || *each == ' ' || length + 3 > NAME_MAX)
                return false;
            key[length++] = *each;
        }
        key[length++] = ' ';
    }
    key[length] = '\0';
    return true;
}

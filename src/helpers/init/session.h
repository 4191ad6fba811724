/*
 * The sessions of `agentjail exec`. A terminal belongs to one session, and only a member can give
 * it to a job. So for each exec init forks a leader, which obeys that client as init obeys the
 * supervisor.
 */
#pragma once

#include "helpers/init/command.h"

/*
 * Takes `client`. In the new leader, `command` is reset, the channel leads to the client, and
 * `signals` stays open.
 */
void aj_session_fork(AjCommand *command, int client, int signals);

/* In init: takes what waitpid() has said of any child. */
void aj_session_note_child(pid_t pid, int status);

/* In a leader: whether the order is a STREAM, INHERIT or DISCARD that can be given now. */
gboolean aj_session_takes(const AjCommand *command, const AjFrame *order);

/* May take *fd. */
gboolean aj_session_obey(AjCommand *command, const AjFrame *order, int *fd, GError **error);

/* Lets the session's remaining processes go on. Returns when none of them can write any more. */
void aj_session_leave(const AjCommand *command);

/* Kills every process of the session. */
void aj_session_end(const AjCommand *command);

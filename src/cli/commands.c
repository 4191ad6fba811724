#include "cli/commands.h"

const AjCommand aj_commands[] = {
    { "run", aj_cli_run, 0, "run PROFILE [ARG...]", "run a profile, whatever its name",
      "All that follows PROFILE goes to its command, so agentjail's options come first.\n"
      "For any other command, write -- COMMAND in place of PROFILE.",
      "run --review claude --continue" },
    { "explain", aj_cli_explain, 1, "explain [PROFILE]", "the policy, each rule with its origin",
      "It runs nothing. It prints a run's warnings, and exits 125 if the run would be refused.",
      "explain claude" },
    { "why", aj_cli_why, G_MAXUINT, "why ACTION WHAT",
      "the verdict and its rule: read, write, connect, run or paste",
      "WHAT is a path, HOST:PORT or a command; paste takes none.\n"
      "It exits 0 for allow, 1 for deny and 2 for ask.",
      "why -p claude connect github.com:22" },
    { "profiles", aj_cli_profiles, 1, "profiles [NAME]", "list the profiles, or print one",
      "Your own go in ~/.config/agentjail/profiles/NAME.ini; see agentjail-profile(5).",
      "profiles node" },
    { "doctor", aj_cli_doctor, 0, "doctor", "try each wall on this machine",
      "It names the cure for each one that is missing, and then exits 1.", NULL },
    { "init", aj_cli_init, 0, "init", "write and trust a .agentjail.ini for this project",
      "The file lists the toolchains of all of the project's packages, and their registries.",
      NULL },
    { "trust", aj_cli_trust, 0, "trust [--yes|--revoke]",
      "show what the project's file grants, and trust it",
      "A .agentjail.ini has no effect until you have trusted its exact content.", NULL },
    { "learn", aj_cli_learn, 0, "learn [--save] -- COMMAND",
      "run it, and print the lines for what was refused",
      "The command, or a profile, runs in its usual jail. Its output goes to standard error.",
      "learn -- npm test" },
    { "exec", aj_cli_exec, 0, "exec [-- COMMAND]", "a command or a shell in a running jail",
      "It has that jail's walls, limits and environment.", "exec -- npm test" },
    { "grant", aj_cli_grant, 0, "grant [--always] OPTION...",
      "widen a running jail, as with --read, --allow or --publish",
      "It returns once the grant is in force. With --always, no jail needs to be running.",
      "grant --read ../lib --allow localhost:5432" },
    { "revoke", aj_cli_revoke, 0, "revoke OPTION...", "take back a grant or a remembered answer",
      "It goes from the running jail and from what is kept. Open connections are cut.",
      "revoke --allow example.org" },
    { "request", aj_cli_request, 0, "request OPTION...", "in a jail: ask the user for a grant",
      "It waits for the answer, and exits 0 if the grant is now in force and 1 if not.",
      "request --reason 'to read its API' --read ../lib" },
    { "watch", aj_cli_watch, 0, "watch", "answer the questions of all jails here",
      "Each answer is one key. Use it where there are no desktop notifications, as over SSH.",
      NULL },
    { "pending", aj_cli_pending, 0, "pending", "the open questions",
      "Each has the ID that approve and deny take.", NULL },
    { "approve", aj_cli_approve, 1, "approve [--once|--always] ID",
      "say yes, by default for this run", "agentjail pending lists the IDs.", NULL },
    { "deny", aj_cli_deny, 1, "deny [--always] ID", "say no, by default for this run",
      "agentjail pending lists the IDs.", NULL },
    { "start", aj_cli_start, 0, "start [PROFILE|-- COMMAND]",
      "start a jail that needs no terminal, and print its id",
      "Its questions wait for your return. With no command, it waits for exec until stop.",
      "start --name night claude 'fix the tests'" },
    { "attach", aj_cli_attach, 1, "attach [RUN]",
      "connect to a started jail's command; Ctrl-\\ detaches",
      "If the command ends, it prints the summary and exits with the command's status.", NULL },
    { "wait", aj_cli_wait, 1, "wait [RUN]", "wait for a run's end, and exit with its status",
      "It prints the run's summary, and works after the end too.", NULL },
    { "ps", aj_cli_ps, 0, "ps [--all]", "the running jails, and unsettled reviews",
      "It lists those of all your projects.", NULL },
    { "stop", aj_cli_stop, 1, "stop [RUN]", "end a jail",
      "The jail gets SIGTERM, and 3 seconds later SIGKILL.", NULL },
    { "log", aj_cli_log, 1, "log [-f|--output] [RUN]",
      "the audit log of a run, or a started jail's output",
      "The run's whole summary follows the log, with the lines that were not printed at exit.",
      NULL },
    { "checkpoints", aj_cli_checkpoints, 0, "checkpoints", "the saved states of this project",
      "The newest comes first. diff --since and undo --to take their ids.", NULL },
    { "diff", aj_cli_diff, G_MAXUINT, "diff [--stat] [PATH...]",
      "what is under review, or has changed since the last run began",
      "It prints a patch for git apply. Ignored files are only counted, unless a PATH names them.",
      "diff --stat src" },
    { "apply", aj_cli_apply, G_MAXUINT, "apply [--force] [PATH...]",
      "keep the changes under review",
      "If you have changed the same file, it names the conflict and changes nothing.\n"
      "--force applies anyway, and keeps your versions as a backup.",
      NULL },
    { "discard", aj_cli_discard, G_MAXUINT, "discard [PATH...]", "drop the changes under review",
      "What an interrupted apply has written is taken back first.\n"
      "--force drops the review even if that fails.",
      NULL },
    { "undo", aj_cli_undo, G_MAXUINT, "undo [--to ID] [PATH...]",
      "put the project back as before the latest run",
      "It takes a checkpoint first, so it can itself be undone. What you have changed since\n"
      "the run ended is left alone and named, with status 1, unless you give --force.",
      "undo src/main.c" },
    { "restore", aj_cli_restore, G_MAXUINT, "restore [PATH...]", "undo changes to watched files",
      "Those are files that programs outside would run. What it replaces is saved.", NULL },
    { "clean", aj_cli_clean, 0, "clean [--homes]", "remove leftovers and old logs",
      "Reviews, backups and files in quarantine are never removed.", NULL },
    { "setup", aj_cli_setup, 0, "setup [--undo]", "as root: the eBPF gate, and AppArmor on Ubuntu",
      "Run it again after each upgrade. Without root, it only says what it would change.", NULL },
    { "help", aj_cli_help, 1, "help [SUBCOMMAND]", "the usage, or a subcommand's own options",
      "agentjail SUBCOMMAND --help prints the same.", "help undo" },
    { 0 },
};

const AjCommand *aj_command_find(const char *name)
{
    for (const AjCommand *command = aj_commands; command->name != NULL; command++)
        if (g_strcmp0(name, command->name) == 0)
            return command;
    return NULL;
}

GStrv aj_command_names(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    for (const AjCommand *command = aj_commands; command->name != NULL; command++)
        g_strv_builder_add(names, command->name);
    return g_strv_builder_end(names);
}

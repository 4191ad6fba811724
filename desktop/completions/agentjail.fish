# Completion for agentjail(1).

function __agentjail_subcommands
    printf '%s\t%s\n' \
        run 'Run a profile, whatever its name' \
        explain 'The policy, each rule with its origin' \
        why 'The verdict and its rule' \
        profiles 'List the profiles, or print one' \
        doctor 'Try each wall on this machine' \
        init 'Write and trust a .agentjail.ini' \
        trust "Show what the project's file grants, and trust it" \
        learn 'Run a command, and print the lines for what was refused' \
        grant 'Widen a running jail' \
        revoke 'Take back a grant or a remembered answer' \
        request 'In a jail, ask the user for a grant' \
        watch 'Answer the questions of all jails here' \
        pending 'The open questions' \
        approve 'Say yes to a question' \
        deny 'Say no to a question' \
        start 'Start a jail that needs no terminal' \
        exec 'Run a command or a shell in a running jail' \
        attach "Connect to a started jail's command" \
        wait "Wait for a run's end" \
        ps 'The running jails, and unsettled reviews' \
        stop 'End a jail' \
        log 'The audit log of a run' \
        checkpoints 'The saved states of this project' \
        diff 'What a run has changed' \
        undo 'Put the project back' \
        apply 'Keep the changes under review' \
        discard 'Drop them' \
        restore 'Undo changes to watched files' \
        clean 'Remove leftovers and old logs' \
        setup 'Set this machine up, as root' \
        help "The usage, or a subcommand's own options"
end

# Prints where the cursor is: SUBCOMMAND:FIRST_ARGUMENT, or "files", or "command" and its words.
function __agentjail_place
    set -l words (commandline -opc)[2..]
    set -l with_value -p -C --{profile,project,read,write,hide,allow,deny,net,publish,env} \
        --{memory,cpus,tasks,timeout,set,name,reason,run,since,to}
    set -l subcommand ''
    set -l arguments
    while set -q words[1]
        if test "$words[1]" = --
            contains -- $subcommand diff undo apply discard restore; and echo files
            or printf '%s\n' command $words[2..]
            return
        else if contains -- $words[1] $with_value
            set -e words[1]
        else if string match -q -- '-*' $words[1]
            true
        else if test -z "$subcommand"
            and contains -- $words[1] (__agentjail_subcommands | string split -f1 \t)
            set subcommand $words[1]
        else if contains -- $subcommand '' run start learn
            # After the profile, all is the command's.
            echo files
            return
        else if test "$subcommand:$arguments" = why:run
            printf '%s\n' command $words
            return
        else
            set -a arguments $words[1]
        end
        set -e words[1]
    end
    echo "$subcommand:$arguments[1]"
end

function __agentjail_in
    set -l place (__agentjail_place)[1]
    contains -- (string replace -r '^:' run: -- $place | string replace -rf ':.*' '') $argv
end

function __agentjail_listed -a subcommand member
    command agentjail $subcommand --json 2>/dev/null | string match -v '*"state":"review"*' |
        string replace -rf '.*[{,]"'$member'":"([[:alnum:]_.+@-]+)".*' '$1'
end

function __agentjail_profiles
    if string match -q -- '*/*' (commandline -ct)
        __fish_complete_path (commandline -ct | string replace -r -- '^--profile=' '')
    else
        __agentjail_listed profiles name
        __agentjail_listed profiles alias
    end
end

# Runs that have ended too, which ps does not list.
function __agentjail_logged
    set -l state $XDG_STATE_HOME ~/.local/state
    command ls $state[1]/agentjail/runs 2>/dev/null
    __agentjail_listed ps name
end

function __agentjail_arguments
    set -l place (__agentjail_place)
    switch $place[1]
        case :
            __agentjail_subcommands
            __agentjail_profiles
        case run: start: learn: explain: profiles:
            __agentjail_profiles
        case help:
            __agentjail_subcommands
        case why:
            printf '%s\n' read write connect run paste
        case command why:run
            set -l line (string escape -- $place[2..]) (commandline -ct)
            complete -C "$line"
        case files why:read why:write 'diff:*' 'undo:*' 'apply:*' 'discard:*' 'restore:*'
            __fish_complete_path (commandline -ct)
        case approve: deny:
            __agentjail_listed pending id
        case attach: stop:
            __agentjail_listed ps run
            __agentjail_listed ps name
        case wait: log:
            __agentjail_logged
    end
end

complete -c agentjail -f -a '(__agentjail_arguments)'

set -l any -c agentjail -n 'string match -q "*:*" (__agentjail_place)[1]'
complete $any -s h -l help -d 'Print the usage'
complete $any -l version -d 'Print the version'

set -l policy -c agentjail -n '__agentjail_in run start learn explain why'
set -l grants -c agentjail -n '__agentjail_in run start learn explain why grant revoke request'
set -l commands -c agentjail -n '__agentjail_in run start learn explain why exec'
complete $policy -s p -l profile -xa '(__agentjail_profiles)' -d 'Add a profile'
complete $grants -l read -rF -d 'Let the jail read a path'
complete $grants -l write -rF -d 'Let the jail change a path'
complete $policy -l hide -rF -d 'Hide a path, whatever else grants it'
complete $grants -l allow -x -d 'Allow a destination'
complete $policy -l deny -x -d 'Deny a destination, whatever else allows it'
complete $policy -l net -xa 'none allowlist host' -d 'Choose the network'
complete $grants -l publish -x -d "Put a server in the jail on the host's loopback"
complete $commands -l env -xa '(set --names --export)' -d 'Pass or set a variable'
complete $policy -l memory -x -d "Limit the jail's memory"
complete $policy -l cpus -x -d 'Limit its CPU time'
complete $policy -l tasks -x -d 'Limit its processes and threads'
complete $commands -l timeout -x -d 'End the command after a time'
complete $policy -l ephemeral -d "Use a fresh home"
complete $policy -l review -d "Change the project only on 'agentjail apply'"
complete $grants -l set -x -d 'Any profile line'
complete $policy -l no-ask -d 'Answer every question with no'
complete $policy -l no-project-profile -d 'Ignore .agentjail.ini'

set -l when -c agentjail -n
set -l settling diff apply discard restore
complete $when "__agentjail_in run start learn explain why profiles init trust exec attach wait stop log clean checkpoints undo grant revoke $settling" \
    -s C -l project -xa '(__fish_complete_directories)' -d 'The project, and the working directory'
complete $when '__agentjail_in start exec wait stop learn explain why profiles doctor ps log pending diff checkpoints' \
    -l json -d 'Print JSON'
complete $when '__agentjail_in run start learn wait stop' -s q -l quiet -d 'No summary at exit'
complete $when '__agentjail_in run start learn' -l name -x -d 'Name the run'
complete $when '__agentjail_in learn' -l save -d 'Add the lines to .agentjail.ini'
complete $when '__agentjail_in diff' -l stat -d 'Only the names and counts'
complete $when '__agentjail_in diff' -l since -xa '(__agentjail_listed checkpoints id)' \
    -d 'Since this checkpoint'
complete $when '__agentjail_in undo' -l to -xa '(__agentjail_listed checkpoints id)' \
    -d 'Back to this checkpoint'
complete $when '__agentjail_in undo' -l force -d 'Even what you have changed since'
complete $when '__agentjail_in apply' -l force -d 'Despite conflicts, keeping a backup'
complete $when '__agentjail_in discard' -l force -d 'Even if an apply cannot be taken back'
complete $when '__agentjail_in trust' -l yes -d 'Agree without asking'
complete $when '__agentjail_in trust' -l revoke -d 'Withdraw the trust'
complete $when '__agentjail_in trust' -l worktree -d 'Confirm that this is a worktree of its repository'
complete $when '__agentjail_in approve' -l once -d 'Only what is waiting'
complete $when '__agentjail_in approve deny grant' -l always -d 'Remember it for this project'
complete $when '__agentjail_in ps' -l all -d 'The ended runs too'
complete $when '__agentjail_in log' -l output -d "A started jail's output"
complete $when '__agentjail_in log' -s f -l follow -d 'Follow it until the run ends'
complete $when '__agentjail_in clean' -l homes -d "Also this project's kept homes"
complete $when '__agentjail_in clean' -l checkpoints -d "Also this project's checkpoints"
complete $when '__agentjail_in restore' -l quarantined -d 'Bring back what was quarantined'
complete $when '__agentjail_in request' -l reason -x -d 'Why, for the user'
complete $when "__agentjail_in $settling exec grant revoke" -l run -xa '(__agentjail_logged)' -d 'Choose the run'
complete $when '__agentjail_in setup' -l undo -d 'Take it back'

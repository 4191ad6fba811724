#compdef agentjail

# _agentjail_listed SUBCOMMAND MEMBER DESCRIPTION
_agentjail_listed() {
    local -a found expl
    found=(${(f)"$(command agentjail $1 --json 2>/dev/null |
        sed -nE '/"state":"review"/d; s/.*[{,]"'$2'":"([[:alnum:]_.+@-]+)".*/\1/p')"})
    _wanted $1 expl $3 compadd -a found
}

_agentjail_profiles() {
    if [[ $PREFIX == */* ]]; then
        _files
    else
        _agentjail_listed profiles alias profile
        _agentjail_listed profiles name profile
    fi
}

# Runs that have ended too, which ps does not list.
_agentjail_logged() {
    local -a expl
    _wanted runs expl run compadd -- ${XDG_STATE_HOME:-$HOME/.local/state}/agentjail/runs/*(N:t)
    _agentjail_listed ps name name
}

_agentjail_first_word() {
    local result=1
    _describe -t subcommands subcommand subcommands && result=0
    _agentjail_profiles && result=0
    return result
}

# The words from this one on are another command's.
_agentjail_hand_over() {
    shift $(($1 - 1)) words
    ((CURRENT -= $1 - 1))
    _normal
}

_agentjail() {
    local -a subcommands=(
        'run:run a profile, whatever its name'
        'explain:the policy, each rule with its origin'
        'why:the verdict and its rule'
        'profiles:list the profiles, or print one'
        'doctor:try each wall on this machine'
        'init:write and trust a .agentjail.ini'
        "trust:show what the project's file grants, and trust it"
        'learn:run a command, and print the lines for what was refused'
        'grant:widen a running jail'
        'revoke:take back a grant or a remembered answer'
        'request:in a jail, ask the user for a grant'
        'watch:answer the questions of all jails here'
        'pending:the open questions'
        'approve:say yes to a question'
        'deny:say no to a question'
        'start:start a jail that needs no terminal'
        'exec:run a command or a shell in a running jail'
        "attach:connect to a started jail's command"
        "wait:wait for a run's end"
        'ps:the running jails, and unsettled reviews'
        'stop:end a jail'
        'log:the audit log of a run'
        'checkpoints:the saved states of this project'
        'diff:what a run has changed'
        'undo:put the project back'
        'apply:keep the changes under review'
        'discard:drop them'
        'restore:undo changes to watched files'
        'clean:remove leftovers and old logs'
        'setup:set this machine up, as root'
        "help:the usage, or a subcommand's own options"
    )
    local with_value='-p|-C|--(profile|project|read|write|hide|allow|deny|net|publish|env|memory'
    with_value+='|cpus|tasks|timeout|set|name|reason|run|since|to)'

    local i subcommand action with_paths='diff|undo|apply|discard|restore'
    for ((i = 2; i < CURRENT; i++)); do
        if [[ $words[i] == -- ]]; then
            if [[ $subcommand == (${~with_paths}) ]]; then
                _files
            else
                _agentjail_hand_over $((i + 1))
            fi
            return
        elif [[ $words[i] == (${~with_value}) ]]; then
            ((++i))
        elif [[ $words[i] == -* ]]; then
            continue
        elif [[ -z $subcommand && -n ${(M)subcommands:#${words[i]}:*} ]]; then
            subcommand=$words[i]
        elif [[ ${subcommand:-run} == (run|start|learn) ]]; then
            # After the profile, all is the command's.
            _files
            return
        elif [[ $subcommand == why && $action == run ]]; then
            _agentjail_hand_over $i
            return
        else
            : ${action:=$words[i]}
        fi
    done

    local -a specs=({-h,--help}'[print the usage]' '--version[print the version]')
    case ${subcommand:-run} in
    run | start | learn | explain | why)
        specs+=(
            '*'{-p+,--profile=}'[add a profile]: :_agentjail_profiles'
            '*--hide=[hide a path, whatever else grants it]:path:_files'
            '*--deny=[deny a destination, whatever else allows it]:destination: '
            '--net=[choose the network]:mode:(none allowlist host)'
            "--memory=[limit the jail's memory]:size: "
            '--cpus=[limit its CPU time]:CPUs: '
            '--tasks=[limit its processes and threads]:number: '
            "--ephemeral[use a fresh home]"
            '--review[change the project only on agentjail apply]'
            '--no-ask[answer every question with no]'
            '--no-project-profile[ignore .agentjail.ini]'
        ) ;|
    run | start | learn | explain | why | exec)
        specs+=(
            '*--env=[pass or set a variable]:variable:_parameters -g "*export*"'
            '--timeout=[end the command after a time]:time: '
        ) ;|
    run | start | learn | explain | why | grant | revoke | request)
        specs+=(
            '*--read=[let the jail read a path]:path:_files'
            '*--write=[let the jail change a path]:path:_files'
            '*--allow=[allow a destination]:destination: '
            "*--publish=[put a server in the jail on the host's loopback]:port: "
            '*--set=[any profile line]:SECTION.KEY=VALUE: '
        ) ;|
    run|start|learn|explain|why|profiles|init|trust|exec|attach|wait|stop|log|diff|apply|discard|restore|clean|checkpoints|undo|grant|revoke)
        specs+=({-C+,--project=}'[the project, and the working directory]:project:_files -/') ;|
    start|exec|wait|stop|learn|explain|why|profiles|doctor|ps|log|pending|diff|checkpoints) specs+=('--json[print JSON]') ;|
    diff | apply | discard | restore | exec | grant | revoke) specs+=('--run=[choose the run]: :_agentjail_logged') ;|
    approve | deny | grant) specs+=('--always[remember it for this project]') ;|
    run | learn | wait | stop | start) specs+=({-q,--quiet}'[no summary at exit]') ;|
    run | start | learn) specs+=('--name=[name the run]:name: ') ;|
    ps) specs+=('--all[the ended runs too]') ;;
    request) specs+=('--reason=[why, for the user]:text: ') ;;
    learn) specs+=('--save[add the lines to .agentjail.ini]') ;;
    diff)
        specs+=('--stat[only the names and counts]'
            '--since=[since this checkpoint]: :{_agentjail_listed checkpoints id checkpoint}')
        ;;
    undo)
        specs+=('--force[even what you have changed since]'
            '--to=[back to this checkpoint]: :{_agentjail_listed checkpoints id checkpoint}')
        ;;
    apply) specs+=('--force[despite conflicts, keeping a backup]') ;;
    discard) specs+=('--force[even if an apply cannot be taken back]') ;;
    trust) specs+=('--yes[agree without asking]' '--revoke[withdraw the trust]'
        '--worktree[confirm that this is a worktree of its repository]') ;;
    approve) specs+=('--once[only what is waiting]') ;;
    log) specs+=({-f,--follow}'[follow it until the run ends]' "--output[a started jail's output]") ;;
    clean) specs+=("--homes[also this project's kept homes]"
        "--checkpoints[also this project's checkpoints]") ;;
    restore) specs+=('--quarantined[bring back what was quarantined]') ;;
    setup) specs+=('--undo[take it back]') ;;
    esac

    case $subcommand:$action in
    :) specs+=('1: :_agentjail_first_word') ;;
    run: | start: | learn: | explain: | profiles:) specs+=('2: :_agentjail_profiles') ;;
    help:) specs+=('2: :{_describe -t subcommands subcommand subcommands}') ;;
    why:) specs+=('2:action:(read write connect run paste)') ;;
    why:run) specs+=('3: :_command_names -e') ;;
    why:read | why:write) specs+=('3:path:_files') ;;
    diff:* | undo:* | apply:* | discard:* | restore:*) specs+=('*:path:_files') ;;
    approve: | deny:) specs+=('2: :{_agentjail_listed pending id question}') ;;
    attach: | stop:)
        specs+=('2: :{_agentjail_listed ps run run; _agentjail_listed ps name name}') ;;
    wait: | log:) specs+=('2: :_agentjail_logged') ;;
    esac
    [[ $subcommand == (${~with_paths}) ]] || specs+=('*: : ')
    _arguments : $specs
}

_agentjail "$@"

# shellcheck shell=bash
# Completion for agentjail(1). It needs the bash-completion package.

# Not compgen -W, which would expand whatever is in a name.
_agentjail_offer() {
    local word
    for word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

# _agentjail_offer_listed SUBCOMMAND MEMBER: an unsettled review is no running jail.
_agentjail_offer_listed() {
    local found
    mapfile -t found < <(command agentjail "$1" --json 2>/dev/null |
        sed -nE '/"state":"review"/d; s/.*[{,]"'"$2"'":"([[:alnum:]_.+@-]+)".*/\1/p')
    _agentjail_offer "${found[@]}"
}

_agentjail_offer_running() {
    _agentjail_offer_listed ps run
    _agentjail_offer_listed ps name
}

# Runs that have ended too, which ps does not list.
_agentjail_offer_logged() {
    local found runs=${XDG_STATE_HOME:-$HOME/.local/state}/agentjail/runs
    mapfile -t found < <(command ls "$runs" 2>/dev/null)
    _agentjail_offer "${found[@]}"
    _agentjail_offer_listed ps name
}

_agentjail_offer_options() {
    _agentjail_offer --help --version
    case $1 in
    run | start | learn | explain | why)
        _agentjail_offer --profile --read --write --hide --allow --deny --net --publish --env \
            --memory --cpus --tasks --timeout --ephemeral --review --set --no-ask \
            --no-project-profile
        ;;&
    run | start | learn | explain | why | profiles | init | trust) _agentjail_offer --project ;;&
    stop | log | diff | apply | discard | restore | clean) _agentjail_offer --project ;;&
    checkpoints | undo | grant | revoke) _agentjail_offer --project ;;&
    grant | revoke | request) _agentjail_offer --read --write --allow --publish --set ;;&
    learn | explain | why | profiles | doctor | ps | log | pending | diff | checkpoints)
        _agentjail_offer --json
        ;;&
    diff | apply | discard | restore | grant | revoke) _agentjail_offer --run ;;&
    attach | wait) _agentjail_offer --project ;;&
    exec) _agentjail_offer --project --run --json --env --timeout ;;
    start | wait | stop) _agentjail_offer --json --quiet ;;&
    run | learn) _agentjail_offer --quiet ;;&
    run | start | learn) _agentjail_offer --name ;;&
    ps) _agentjail_offer --all ;;
    learn) _agentjail_offer --save ;;
    diff) _agentjail_offer --stat --since ;;
    undo) _agentjail_offer --to --force ;;
    apply | discard) _agentjail_offer --force ;;
    trust) _agentjail_offer --yes --revoke --worktree ;;
    approve) _agentjail_offer --once --always ;;
    deny | grant) _agentjail_offer --always ;;
    request) _agentjail_offer --reason ;;
    log) _agentjail_offer --follow --output ;;
    clean) _agentjail_offer --homes --checkpoints ;;
    restore) _agentjail_offer --quarantined ;;
    setup) _agentjail_offer --undo ;;
    esac
}

_agentjail_takes_value() {
    case $1 in
    -p | --profile | -C | --project | --read | --write | --hide | --allow | --deny | --net) ;;
    --publish | --env | --memory | --cpus | --tasks | --timeout | --set | --run | --since | --to) ;;
    --name | --reason) ;;
    *) return 1 ;;
    esac
}

_agentjail_offer_value() {
    case $1 in
    -p | --profile)
        if [[ $cur == */* ]]; then
            _filedir
        else
            _agentjail_offer_listed profiles name
            _agentjail_offer_listed profiles alias
        fi
        ;;
    -C | --project) _filedir -d ;;
    --read | --write | --hide) _filedir ;;
    --net) _agentjail_offer none allowlist host ;;
    --env) mapfile -t COMPREPLY < <(compgen -e -- "$cur") ;;
    --run) _agentjail_offer_logged ;;
    --since | --to) _agentjail_offer_listed checkpoints id ;;
    esac
}

# The words from this one on are another command's. COMP_WORDS is split at = and : too.
_agentjail_hand_over() {
    local IFS='' before='' offset=0
    while [[ $before != "${words[*]:0:$1}" ]] && ((offset < COMP_CWORD)); do
        before+=${COMP_WORDS[offset++]}
    done
    IFS=$' \t\n'
    _command_offset "$offset"
}

_agentjail() {
    # shellcheck disable=SC2034
    local cur prev words cword split
    _init_completion -s -n : || return

    local subcommands=(run explain why profiles doctor init trust learn watch pending approve deny
        start attach wait ps stop log checkpoints diff undo apply discard restore clean setup
        exec grant revoke request help)
    local i subcommand='' arguments=()
    for ((i = 1; i < cword; i++)); do
        if [[ ${words[i]} == -- ]]; then
            case $subcommand in
            diff | undo | apply | discard | restore) _filedir ;;
            *) _agentjail_hand_over $((i + 1)) ;;
            esac
            return
        elif _agentjail_takes_value "${words[i]}"; then
            ((++i))
        elif [[ ${words[i]} == -* ]]; then
            continue
        elif [[ -z $subcommand && " ${subcommands[*]} " == *" ${words[i]} "* ]]; then
            subcommand=${words[i]}
        elif [[ ${subcommand:-run} =~ ^(run|start|learn)$ ]]; then
            # After the profile, all is the command's.
            _filedir
            return
        elif [[ $subcommand == why && ${arguments[0]-} == run ]]; then
            _agentjail_hand_over "$i"
            return
        else
            arguments+=("${words[i]}")
        fi
    done

    if _agentjail_takes_value "$prev"; then
        _agentjail_offer_value "$prev"
    elif [[ $cur == -* ]]; then
        _agentjail_offer_options "${subcommand:-run}"
    else
        case $subcommand:${arguments[*]-} in
        :) _agentjail_offer "${subcommands[@]}" ;&
        run: | start: | learn: | explain: | profiles:) _agentjail_offer_value --profile ;;
        help:) _agentjail_offer "${subcommands[@]}" ;;
        why:) _agentjail_offer read write connect run paste ;;
        why:run) _agentjail_hand_over "$cword" ;;
        why:read | why:write | diff:* | undo:* | apply:* | discard:* | restore:*) _filedir ;;
        approve: | deny:) _agentjail_offer_listed pending id ;;
        attach: | stop:) _agentjail_offer_running ;;
        wait: | log:) _agentjail_offer_logged ;;
        esac
    fi
}

complete -F _agentjail agentjail

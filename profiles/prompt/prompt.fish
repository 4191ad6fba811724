# A jailed fish runs this after its configuration.
functions --copy fish_prompt _agentjail_prompt
function fish_prompt
    # This goes first, while $status is still that of your command.
    set --local lines (_agentjail_prompt)
    printf %s $AGENTJAIL_PROMPT
    string join -- \n $lines
end

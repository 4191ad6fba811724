-- :make builds in a jail and fills the quickfix list; :ClaudeCode opens the agent in a split.
vim.o.makeprg = "agentjail -p toolchains -- make"

vim.api.nvim_create_user_command("ClaudeCode", function()
    vim.cmd("vsplit | terminal agentjail claude-code")
    vim.cmd("startinsert")
end, {})

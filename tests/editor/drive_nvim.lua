-- Does what a person would in Neovim, with its built-in client, and prints what it saw as JSON.

local function wait_for(what, get)
  assert(vim.wait(60000, function() return get() ~= nil end, 10), 'no ' .. what)
  return get()
end

local function diagnostic()
  local found = wait_for('diagnostic', function() return vim.diagnostic.get(0)[1] end)
  local marked = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
  return { marked = marked[1], message = found.message }
end

local function line_after(action)
  local before = vim.api.nvim_get_current_line()
  action()
  return wait_for('edit', function()
    local line = vim.api.nvim_get_current_line()
    return line ~= before and line or nil
  end)
end

vim.cmd('filetype on')
dofile('init.lua')
local seen = {}

if arg[1] == 'untrusted' then
  for _, file in ipairs({ 'sidecall.toml', 'agents.yaml', 'team.yml' }) do
    vim.cmd.edit(file)
    seen[file] = diagnostic().marked
  end
  local client = vim.lsp.get_clients({ name = 'sidecall' })[1]
  seen.tools = client:request_sync('tools/list', vim.empty_dict(), 60000).result.tools

  vim.cmd.edit('new.yaml')
  client:request_sync('tools/list', vim.empty_dict(), 60000)
  seen.attached_to_other = #vim.lsp.get_clients({ bufnr = 0 })
  vim.api.nvim_set_current_line('agents: {a: {tasks: [x], rloe: y}}')
  vim.cmd('silent write')
  seen['new.yaml'] = diagnostic().marked
else
  dofile('.nvim.lua')
  vim.cmd.edit('agents.yaml')
  seen.diagnostic = diagnostic()

  vim.fn.search('get_wether')
  seen.fixed = line_after(function() vim.lsp.buf.code_action({ apply = true }) end)

  local client = vim.lsp.get_clients({ name = 'sidecall' })[1]
  vim.api.nvim_set_current_line('    tools: [get_w')
  vim.fn.search('_w')
  seen.completed = line_after(function()
    local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
    local items = client:request_sync('textDocument/completion', params, 60000, vim.fn.bufnr()).result
    local item = vim.iter(items):find(function(item) return vim.startswith(item.label, 'get_w') end)
    vim.lsp.util.apply_text_edits({ item.textEdit }, vim.fn.bufnr(), client.offset_encoding)
  end)

  vim.ui.select = function(choices, options, choose)
    seen.question = options.prompt
    seen.sent_unasked = vim.uv.fs_stat('outbox.txt') ~= nil
    choose(vim.iter(choices):find(function(choice) return choice.title == 'Approve' end))
  end
  vim.lsp.handlers['window/showMessage'] = function(_, params) seen.result = params.message end
  dofile('call.lua')
  wait_for('result', function() return seen.result end)
end

io.stdout:write(vim.json.encode(seen))

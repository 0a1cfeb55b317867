-- Neovim 0.11 or later. With clients/nvim on the runtimepath: vim.lsp.enable('sidecall')
--
-- No tools are named here, so opening a folder runs none of its code. docs/editors.md shows how to
-- name them.

local function is_sidecalls(buffer)
  local name = vim.fs.basename(vim.api.nvim_buf_get_name(buffer)):lower()
  if not name:match('%.ya?ml$') then
    return name:match('sidecall.*%.toml$') ~= nil
  end
  return name:match('agents') ~= nil
    or vim.iter(vim.api.nvim_buf_get_lines(buffer, 0, -1, false)):any(function(line)
      return vim.startswith(line, 'roles:') or vim.startswith(line, 'agents:')
    end)
end

return {
  cmd = { 'sidecall', 'serve' },
  filetypes = { 'yaml', 'toml' },
  -- Attaches only to sidecall's own files, not to every YAML and TOML file.
  root_dir = function(buffer, attach)
    local function attach_if_own()
      if not is_sidecalls(buffer) then
        return false
      end
      attach(vim.fs.root(buffer, 'sidecall.toml') or vim.fs.dirname(vim.api.nvim_buf_get_name(buffer)))
      return true
    end
    -- A new file gets its `roles:` later. A callback that returns true is not called again.
    if not attach_if_own() then
      vim.api.nvim_create_autocmd('BufWritePost', { buffer = buffer, callback = attach_if_own })
    end
  end,
}

-- What a story needs to act as the user. It runs before each one.

local notes = {}
vim.notify = function(text) table.insert(notes, text) end

local function text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, true), '\n')
end

local function same(actual, expected)
  assert(vim.deep_equal(actual, expected), vim.inspect(actual) .. ' is not ' .. vim.inspect(expected))
end

local function await(what, condition)
  local done, value = vim.wait(30000, function()
    local value = condition()
    return not not value, value
  end, 10)
  return assert(done and value, ('Never saw %s in:\n%s\n%s'):format(what, text(), vim.inspect(notes)))
end

local function await_note(part)
  await(part, function() return table.concat(notes, '\n'):find(part, 1, true) end)
end

local function await_text(part, buffer)
  await(part, function() return text(buffer):find(part, 1, true) end)
end

local function edit(file)
  vim.cmd.edit(file)
  return await('the server', function() return vim.lsp.get_clients({ bufnr = 0 })[1] end)
end

local function diagnostic(code)
  return vim.iter(vim.diagnostic.get(0)):find(function(found) return found.code == code end)
end

local function press(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), 'x', false)
end

local function code_action(line, title)
  local chosen
  vim.ui.select = function(items, _, choose)
    chosen = vim.iter(items):find(function(item) return item.action.title:find(title) end)
    choose(chosen)
  end
  press(line .. 'Ggra')
  await(title, function() return chosen end)
end


docs: https://docs.ollama.com/api/openai-compatibility
base_url: http://localhost:11434/v1
key_variable: OLLAMA_API_KEY
hosted: false
software: ollama
concurrency: 32
timeout: 600
parameters:
  top_p: 1
  frequency_penalty: 0
  presence_penalty: 0
least_efforts: [none, low]
context_tokens: 4096  # on its OpenAI routes, Ollama cuts a longer prompt without saying so
describe:
  models: [id, created]  # `created` is when the model was last pulled or built

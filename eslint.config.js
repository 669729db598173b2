import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

export default defineConfig(
  globalIgnores(['dist', 'target', 'www/public']),
  js.configs.recommended,
  typescript.configs.recommended,
  // Tests hand functions to a browser page, so one file may use both sets of globals.
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { rules: { eqeqeq: ['error', 'smart'], 'prefer-const': 'error' } },
);

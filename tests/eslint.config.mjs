import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['**/*.mjs'], languageOptions: { globals: globals.node } },
  // The page itself, and the tests that run functions in it.
  { files: ['**/dashboard/*.js', '**/dashboard*.test.mjs', '**/support/browser.mjs'], languageOptions: { globals: globals.browser } },
  {
    rules: {
      eqeqeq: ['error', 'smart'],
      'no-throw-literal': 'error',
      'no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: '^_', ignoreRestSiblings: true }],
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
];
